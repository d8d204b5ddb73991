# SPDX-License-Identifier: BSD-2-Clause
"""What lbd says when it cannot start, its command line, and its limits."""

import json
import re
import shutil

import pytest
from lbd_rig import VIP, Lbd, get, leftovers, service, spread

from lab import ROOT, Nginx, program, run

WEB = service("web", f"{VIP}:80", ["10.2.0.11:8080"])


def refusal(site, *sections, **settings):
    """lbd's complaint, having checked that it changed nothing."""
    lbd = Lbd(site.router)
    lbd.write(*sections, **settings)
    before = leftovers(site.router)
    result = lbd.run(check=False)
    assert result.returncode == 1
    assert leftovers(site.router) == before
    return result.stderr


def test_each_missing_thing_is_named_with_its_cure(site):
    assert re.search(
        r"lb.conf:6: backend: 127.0.0.1 is a loopback",
        refusal(site, service("web", f"{VIP}:80", ["127.0.0.1"])),
    )


def test_interfaces_that_cannot_be_shared_or_served(site):
    site.router.run("tc", "qdisc", "add", "dev", "back", "ingress")
    assert re.search("back.*legacy ingress qdisc.*tc qdisc del", refusal(site, WEB))
    site.router.run("tc", "qdisc", "del", "dev", "back", "ingress")

    site.router.ip("link add br0 type bridge", "address add 10.4.0.1/24 dev br0")
    assert re.search("br0 at XDP.*hook = tc", refusal(site, WEB, hook="xdp", interfaces="br0"))

    site.router.run("tc", "qdisc", "add", "dev", "back", "clsact")
    site.router.run(
        "tc", "filter", "add", "dev", "back", "ingress", "prio", 130, "u32", "match", "u32", 0, 0
    )
    assert "another program" in refusal(site, WEB)


def test_without_root_check_works_and_running_names_the_cure(tmp_path_factory):
    folder = tmp_path_factory.mktemp("open")
    for parent in (folder, *folder.parents[:2]):
        parent.chmod(parent.stat().st_mode | 0o755)
    (folder / "lb.conf").write_text(WEB)
    as_nobody = [
        "setpriv",
        "--reuid=65534",
        "--regid=65534",
        "--clear-groups",
        shutil.copy(program("lbd"), folder),
        "-c",
        folder / "lb.conf",
    ]
    assert json.loads(run(*as_nobody, "check", "--json").stdout)["valid"]
    assert "run as root" in run(*as_nobody, check=False).stderr


def test_command_line():
    lbd = program("lbd")
    assert run(lbd, "check", ROOT / "examples/lb.conf").stdout.endswith("3 services, 8 backends\n")
    assert re.fullmatch(r"lbd \(vnfkit\) [\d.]+\n", run(lbd, "--version").stdout)
    for words in (["stauts"], ["--nonsense"], ["drain", "web"], ["reload", "--json"], ["-c"]):
        assert run(lbd, *words, check=False).returncode == 2
    assert "not running" in run(lbd, "status", check=False).stderr
    missing = run(lbd, "check", "--json", "-c", "/nonexistent", check=False)
    assert (missing.returncode, json.loads(missing.stdout)["valid"]) == (1, False)


@pytest.mark.slow
def test_at_its_limits(site):
    server = site.backends[0]
    server.ip("route add local 10.8.0.0/16 dev lo")
    site.router.route("10.8.0.0/16", "10.2.0.11")
    Nginx(server, extra='location = /me { return 200 "$server_addr"; }')
    wide = [f"10.8.{n // 200}.{n % 200 + 1}:8080" for n in range(4096)]
    narrow = [
        service(f"s{n}", f"{VIP}:{1000 + n}", ["10.2.0.11:8080"], check="none") for n in range(8191)
    ]
    lbd = Lbd(site.router).start(service("wide", f"{VIP}:80", wide, check="none"), *narrow)
    assert len({get(site.client, path="/me") for _ in wide}) == len(wide)
    assert spread(site.client, 1, port=9190) == {"backend1": 1}
    assert len(lbd.status()["services"]) == 8192

    lbd.write(service("wide", f"{VIP}:80", [*wide, "10.2.0.11"]))
    assert "limit of 4096" in lbd.run("reload", check=False).stderr
    lbd.write(WEB, *narrow, service("more", f"{VIP}:81", ["10.2.0.11"]))
    assert "limit of 8192" in lbd.run("reload", check=False).stderr
