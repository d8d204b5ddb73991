# SPDX-License-Identifier: BSD-2-Clause
"""dpid and lbd on the same interfaces."""

import pytest
from dpid_kit import Dpid, curl, only

from lab import program

SERVICE = """\
[lbd]
datapath = {datapath}
[service web]
listen = 10.9.9.9:80
check = none
backend = 10.2.0.11:80
"""


@pytest.mark.parametrize(("datapath", "hold"), [("kernel", "no"), ("hybrid", "yes")])
def test_a_balanced_flow_counts_once_under_its_service_address(web, datapath, hold):
    config = web.router.write("lb.conf", SERVICE.format(datapath=datapath))
    web.router.daemon(program("lbd"), "-c", config)
    dpid = Dpid(web.router, "front, back", f"hold = {hold}\n")
    curl(web.client, "http://10.9.9.9/big", "-o", "/dev/null")
    record = only(dpid.stop(), ip_proto=6)
    assert (record["dst_ip"], record["protocol"]) == ("10.9.9.9", "HTTP")
    assert 3_000_000 < record["dst_bytes"] < 4_500_000
