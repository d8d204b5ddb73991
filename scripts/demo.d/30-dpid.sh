#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
set -euo pipefail

exec /usr/bin/python3 - <<'END'
from lab import Lab, Nginx, Site, wait_for

RULES = """\
[rule no-trackers]
host = *.tracker.example
action = drop
"""

print("dpid: names each flow on a router from its first packets, and leaves the rest to the kernel\n")
with Lab() as lab:
    site = Site(lab, backends=1)
    (Nginx(site.backends[0], port=80).files / "film").write_bytes(bytes(20_000_000))
    config = site.router.write("dpid.conf", RULES)
    print(f"$ cat dpid.conf\n{RULES}$ dpid -c dpid.conf -i front,back\n")
    dpid = site.router.daemon("dpid", "-c", config, "-i", "front,back")

    for name, path, seconds in (
        ("www.netflix.com", "film", 30),
        ("www.wikipedia.org", "", 30),
        ("ads.tracker.example", "", 1),
    ):
        flags = ["-s", "--noproxy", "*", "-m", seconds, "-o", "/dev/null", "-w", "%{size_download}"]
        url = f"http://10.2.0.11/{path}"
        result = site.client.run("curl", *flags, "-H", f"Host: {name}", url, check=False)
        outcome = "no answer" if result.returncode else f"{int(result.stdout):,} bytes"
        print(f"  GET http://{name}/{path}: {outcome}")

    def counted():
        rows = site.router.json("dpid", "top", "--json")["names"]
        return len(rows) == 3 and max(row["bytes"] for row in rows) > 20_000_000

    wait_for(counted, what="dpid to count the flows")
    print(f"\n$ dpid top\n{site.router.run('dpid', 'top').stdout}")
    raise SystemExit(dpid.stop())
END
