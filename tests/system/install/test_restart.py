# SPDX-License-Identifier: BSD-2-Clause
"""What the units' RestartKillSignal does, and so an upgrade."""

import json
import re
import signal

from lab import BUILD, program


def restart_signal(unit):
    return signal.Signals[re.findall(r"RestartKillSignal=(\w+)", (BUILD / unit).read_text())[0]]


def test_lbd_keeps_a_connection_through_a_restart_but_detaches_at_a_stop(site):
    text = "[lbd]\nmax_flows = 1000\n[service web]\nlisten = 10.9.9.9:80\ncheck = none\n"
    command = (program("lbd"), "-c", site.router.write("lb.conf", text + "backend = 10.2.0.11\n"))
    lbd = site.router.daemon(*command)
    with site.backends[0].socket() as listener, site.client.socket() as client:
        listener.bind(("", 80))
        listener.listen()
        client.connect(("10.9.9.9", 80))
        with listener.accept()[0] as server:
            server.settimeout(60)
            assert lbd.stop(restart_signal("daemons/lbd/lbd.service")) == 0
            client.sendall(b"1")
            assert server.recv(1) == b"1"
            lbd = site.router.daemon(*command)
            server.sendall(b"2")
            assert client.recv(1) == b"2"
    assert lbd.stop() == 0
    assert site.router.run("tc", "filter", "show", "dev", "front", "ingress").stdout == ""


def test_tcshape_keeps_its_limits_through_a_restart_but_not_a_stop(site):
    limits = json.dumps({"1": {"AS_ID": 1, "Bandwidth": 500, "IP-Address": "10.1.0.2"}})
    command = (program("tcshape"), "apply", site.router.write("limits.json", limits), "--watch")
    for number, peers in (
        (restart_signal("tools/tcshape/tcshape.service"), 1),
        (signal.SIGTERM, 0),
    ):
        assert site.router.daemon(*command).stop(number) == 0
        assert len(site.router.json(program("tcshape"), "show", "--json")["peers"]) == peers
