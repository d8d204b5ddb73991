# SPDX-License-Identifier: BSD-2-Clause
"""lbd spreads real requests over three nginx servers, and then one of them dies."""

from collections import Counter
from pathlib import Path

from lab import Host, Lab, Nginx, Site

REQUESTS = 200
CONFIG = """\
[service web]
listen = 10.9.9.9:80
check_interval = 200ms
backend = 10.2.0.11:8080 weight=1
backend = 10.2.0.12:8080 weight=1
backend = 10.2.0.13:8080 weight=2
"""


def show_spread(client: Host) -> None:
    print(f"\nclient$ curl http://10.9.9.9/    # {REQUESTS} times")
    urls = f"http://10.9.9.9/?[1-{REQUESTS}]"
    curl = ("curl", "-fsS", "--fail-early", "--noproxy", "*", "-H", "Connection: close")
    for name, count in sorted(Counter(client.run(*curl, urls).stdout.split()).items()):
        print(f"{name} {count:4} {'#' * (count // 4)}")


def weights(balancer: Host, config: Path) -> list[float]:
    service = balancer.json("lbd", "status", "--json", "-c", config)["services"][0]
    return [backend["effective_weight"] for backend in service["backends"]]


def main(lab: Lab) -> None:
    site = Site(lab)
    servers = [Nginx(backend) for backend in site.backends]
    config = site.router.write("lb.conf", CONFIG)
    print("A client, a balancer and three nginx servers, each in a network namespace.")
    print(f"\nbalancer$ cat lb.conf\n{CONFIG}\nbalancer$ lbd -c lb.conf &")
    lbd = site.router.daemon("lbd", "-c", config)
    print(lbd.stderr, end="")
    show_spread(site.client)

    print("\nNow backend2's nginx is killed.")
    seen = len(lbd.stderr)
    servers[1].stop()
    # lbd logs a failed backend a moment before it takes that backend out of the schedule.
    lbd.wait_until(lambda: weights(site.router, config)[1] == 0, "backend2 to lose its share")
    print(lbd.stderr[seen:], end="")
    show_spread(site.client)

    print("\nbalancer$ lbd status")
    print(site.router.run("lbd", "status", "-c", config).stdout, end="")
    if lbd.stop() != 0:
        raise SystemExit(lbd.stderr)


if __name__ == "__main__":
    with Lab() as demo_lab:
        main(demo_lab)
