# SPDX-License-Identifier: BSD-2-Clause
"""lbd add, remove, weight and revert, and what outlasts a reload and a restart."""

import json
import signal

import pytest
from lbd_rig import VIP, Lbd, ask, connect, get, service, spread

from lab import wait_for

WEB = f"{VIP}:80"
ONE, TWO, THREE = (f"10.2.0.{n}:8080" for n in (11, 12, 13))


@pytest.fixture
def lbd(site):
    return Lbd(site.router)


def weights(lbd):
    return {b["address"]: b["weight"] for b in lbd.backends() if b["state"] != "removed"}


def add(lbd, *words):
    """A backend that it reports as up serves. Only on a very busy machine is it still checked."""
    [backend] = json.loads(lbd.run("add", *words, "--json").stdout)["backends"]
    assert (backend["state"] == "up") == (backend["effective_weight"] > 0)
    wait_for(lambda: all(each["effective_weight"] for each in lbd.backends()))


def test_a_service_begins_empty_and_is_filled_by_commands(site, lbd, servers):
    lbd.start(service("web", WEB, []))
    assert "has no backend yet" in lbd.run("status", "--check", check=False).stderr
    with pytest.raises(ConnectionRefusedError):
        get(site.client)

    add(lbd, "web", ONE)
    with connect(site.client) as lasting:
        assert ask(lasting) == "backend1"
        add(lbd, "WEB", TWO, "weight=3")
        assert spread(site.client, 8) == {"backend1": 2, "backend2": 6}
        lbd.run("weight", "web", "10.2.0.12", 1)
        assert spread(site.client, 4) == {"backend1": 2, "backend2": 2}
        lbd.run("remove", "web", ONE)
        assert spread(site.client, 4) == {"backend2": 4}
        assert ask(lasting) == "backend1"

    for words, complaint in [
        (("add", "web", TWO), "is there already"),
        (("add", "wbe", THREE), 'did you mean "web"'),
        (("add", "web", "10.2.0.300"), "is not an address"),
        (("add", "web", "[fd00:2::11]:80"), "same IP version"),
        (("add", "web", THREE, "wieght=2"), 'unexpected "wieght"'),
        (("add", "web", "a\x1b[2J.test"), "nor a host name"),
        (("remove", "web", THREE), f"has no backend {THREE}"),
        (("weight", "web", TWO, 65536), "from 0 to 65535"),
    ]:
        refused = lbd.run(*words, check=False)
        assert refused.returncode == 1 and complaint in refused.stderr
        assert "\x1b" not in refused.stderr
    assert weights(lbd) == {TWO: 1}


def test_a_change_lasts_until_the_file_changes_that_backend(site, lbd, servers):
    (site.router.folder / "lb.d").mkdir()
    lbd.start(service("web", WEB, [ONE, TWO]), include="lb.d/*.conf")
    lbd.run("remove", "web", ONE)
    lbd.run("weight", "web", TWO, 5)
    assert lbd.run("add", "web", THREE).stdout.startswith(f"added {THREE}\n")
    changes = {c["backend"]: c["change"] for c in lbd.status()["changes"]}
    assert changes == {ONE: "removed", TWO: "changed", THREE: "added"}
    assert f"changed {TWO} weight=5" in lbd.run("status").stdout

    included = site.router.write("lb.d/api.conf", service("api", f"{VIP}:81", ["10.2.0.300"]))
    assert f"{included}:3: backend: " in lbd.run("reload", check=False).stderr
    included.write_text("[defaults]\nforward = fullnat\n" + service("api", f"{VIP}:81", [ONE]))
    lbd.run("reload")
    assert [each["forward"] for each in lbd.status()["services"]] == ["fullnat"] * 2
    wait_for(lambda: lbd.service(1)["available"])
    assert get(site.client, port=81) == "backend1"
    assert weights(lbd) == {TWO: 5, THREE: 1}
    assert lbd.process.stop(signal.SIGUSR2) == 0
    lbd.start()
    assert weights(lbd) == {TWO: 5, THREE: 1}

    lbd.reload(service("web", WEB, [ONE, f"{TWO} weight=2", f"{THREE} weight=4"]))
    assert weights(lbd) == {TWO: 2, THREE: 4}
    assert lbd.run("revert").stdout == "reverted 1 change\n"
    assert weights(lbd) == {ONE: 1, TWO: 2, THREE: 4}

    lbd.run("remove", "web", ONE)
    assert lbd.process.stop() == 0
    assert not list(site.router.folder.glob("lbd.sock*"))
