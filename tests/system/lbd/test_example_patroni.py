# SPDX-License-Identifier: BSD-2-Clause
"""examples/lbd-patroni/lb.conf, as it is, before PostgreSQL under Patroni."""

import contextlib
import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from lbd_check_kit import start_example, wait_health
from lbd_rig import VIP

from lab import wait_for

ADDRESSES = ["10.2.0.11", "10.2.0.12"]
SETUP_DEADLINE_S = 300
OTHER_ROLE = "HTTP status 503"


def settings(host, address):
    """The two nodes agree by Patroni's own Raft, so the test needs no etcd."""
    trusted = [f"host {name} all 10.2.0.0/24 trust" for name in ("all", "replication")]
    parameters = {"fsync": "off", "shared_buffers": "1MB", "dynamic_shared_memory_type": "mmap"}
    return {
        "scope": "lab",
        "name": host.name,
        "restapi": {"listen": f"{address}:8008", "connect_address": f"{address}:8008"},
        "raft": {
            "self_addr": f"{address}:2222",
            "partner_addrs": [f"{other}:2222" for other in ADDRESSES if other != address],
            "data_dir": str(host.folder / "raft"),
        },
        "bootstrap": {
            "dcs": {"loop_wait": 1, "ttl": 300, "retry_timeout": 120},
            "initdb": ["no-sync", {"locale": "C"}, {"wal-segsize": "1"}],
        },
        "postgresql": {
            "listen": f"{address}:5432",
            "connect_address": f"{address}:5432",
            "bin_dir": str(max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent),
            "data_dir": str(host.folder / "data"),
            "pgpass": str(host.folder / "pgpass"),
            "pg_hba": ["local all all trust", *trusted],
            "authentication": {
                "superuser": {"username": "postgres"},
                "replication": {"username": "replicator", "password": "secret"},
            },
            "basebackup": [{"checkpoint": "fast"}],
            "parameters": {"unix_socket_directories": str(host.folder), **parameters},
        },
        "watchdog": {"mode": "off"},
    }


@pytest.fixture
def nodes(site):
    hosts = site.backends[:2]
    patronis = []
    for host, address in zip(hosts, ADDRESSES, strict=True):
        shutil.chown(host.folder, "postgres")
        file = host.write("patroni.yml", json.dumps(settings(host, address)))
        user = ("--reuid=postgres", "--regid=postgres", "--clear-groups", "--reset-env")
        patronis.append(host.spawn("setpriv", *user, "env", "-C", host.folder, "patroni", file))
    yield hosts
    # PostgreSQL has a session of its own, and shared memory to give back.
    for host, patroni in zip(hosts, patronis, strict=True):
        patroni.kill()
        lock = host.folder / "data/postmaster.pid"
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int(lock.read_text().split()[0]), signal.SIGQUIT)
            wait_for(lambda lock=lock: not lock.exists(), what="PostgreSQL to end")


def test_clients_follow_a_switchover(site, nodes):
    def sql(port, statement):
        words = ("-XAtq", "-h", VIP, "-p", port, "-U", "postgres", "-c", statement)
        return site.client.run("psql", *words, check=False).stdout.strip()

    def has_roles():
        states = [b["state"] for s in lbd.status()["services"] for b in s["backends"]]
        return states in (["up", "down", "down", "up"], ["down", "up", "up", "down"]) and states

    def expect_primary(index):
        errors = ["", OTHER_ROLE] if index == 0 else [OTHER_ROLE, ""]
        wait_health(lbd, *errors, *reversed(errors))

    def switch_over():
        """Patroni refuses until the replica has told the cluster of its state."""
        body = json.dumps({"leader": nodes[old].name, "candidate": nodes[new].name})
        site.router.run("curl", "-sS", "-d", body, f"http://{ADDRESSES[old]}:8008/switchover")
        return lbd.backends()[new]["health"]["passed"]

    lbd = start_example(site.router, "patroni")
    old = wait_for(has_roles, SETUP_DEADLINE_S, "a primary and a replica").index("up")
    new = 1 - old
    expect_primary(old)
    assert sql(5000, "create table t as select inet_server_addr() a; table t") == ADDRESSES[old]
    read = "select inet_server_addr(), count(distinct a) from t"
    wait_for(lambda: sql(5001, read) == f"{ADDRESSES[new]}|1", what="the replica to have the row")

    wait_for(switch_over, SETUP_DEADLINE_S, "the switchover")
    expect_primary(new)
    write = "insert into t values (inet_server_addr()) returning a"
    wait_for(lambda: sql(5000, write) == ADDRESSES[new], what="the new primary to take writes")
    wait_for(lambda: sql(5001, read) == f"{ADDRESSES[old]}|2", what="the old primary to follow")
