# SPDX-License-Identifier: BSD-2-Clause
"""check = exec: what a program is given, what it is not, and its bounds."""

import os
import pwd
import re
import signal
from pathlib import Path

import pytest
from lbd_check_kit import start_with_file, wait_health
from lbd_rig import VIP, Lbd, service

from lab import program, run, wait_for

DEFAULTS = "[defaults]\ncheck_interval = 300ms\ncheck_timeout = 1m\ncheck_fall = 1\n"
CAPABILITIES = "+net_admin,+net_raw,+bpf,+perfmon"
USERS = {user.pw_name: user for user in pwd.getpwall()}
USER = USERS.get("vnfkit-check") or USERS["nobody"]


@pytest.fixture
def lbd(site):
    return Lbd(site.router)


@pytest.fixture
def shared(site):
    """A folder that any user can write to."""
    folder = site.router.folder / "shared"
    folder.mkdir()
    folder.chmod(0o777)
    return folder


def script(folder, name, text, mode=0o755):
    (folder / name).write_text(text)
    (folder / name).chmod(mode)
    return folder / name


def checked_by(*commands, **keys):
    return [
        service(f"s{n}", f"{VIP}:{n + 1}", ["10.2.0.11:8080"], check=f"exec {command}", **keys)
        for n, command in enumerate(commands)
    ]


def pids(command):
    """The processes of this test, which has a PID namespace of its own, with that command line."""
    rows = (row.split(None, 1) for row in run("ps", "-eo", "pid=,args=").stdout.splitlines())
    return [int(pid) for pid, args in rows if args == command]


def status_of(pid):
    rows = (row.partition(":") for row in Path(f"/proc/{pid}/status").read_text().splitlines())
    return {name: value.split() for name, _, value in rows}


def assert_unprivileged(pid, user, group):
    status = status_of(pid)
    assert status["Uid"] == [str(user)] * 4 and status["Gid"] == [str(group)] * 4
    assert status["Groups"] == []
    for name in ("CapInh", "CapPrm", "CapEff", "CapAmb", "SigBlk", "SigIgn"):
        assert int(status[name][0], 16) == 0, name
    assert status["NoNewPrivs"] == ["1"]
    # The loader has a library open for a moment.
    wait_for(lambda: sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"])
    assert os.readlink(f"/proc/{pid}/fd/0") == "/dev/null"


def start_under(lbd, *options):
    return lbd.host.spawn("setpriv", *options, program("lbd"), "-c", lbd.path)


def test_a_program_has_its_backend_and_no_privilege_and_ends_with_lbd(lbd):
    text = service("a $b", "[fd00:9::9]:80", ["fd00:2::11 check_port=7001"])
    lbd.write(DEFAULTS, text, "check = none")
    lbd.process = start_under(lbd, "--groups=4,6")
    lbd.process.wait_log("ready")
    lbd.reload(DEFAULTS, text, "check = exec /bin/sleep ${LBD_PORT}s")
    (pid,) = wait_for(lambda: pids("/bin/sleep 7001s"))
    assert_unprivileged(pid, USER.pw_uid, USER.pw_gid)
    environment = Path(f"/proc/{pid}/environ").read_text().split("\0")
    assert environment[0].startswith("PATH=") and environment[1:-1] == [
        "LBD_SERVICE=a $b",
        "LBD_ADDRESS=fd00:2::11",
        "LBD_PORT=7001",
        "LBD_HOST=fd00:2::11",
    ]
    spawner = status_of(status_of(pid)["PPid"][0])["PPid"][0]
    assert int(status_of(spawner)["CapPrm"][0], 16) == 0
    assert status_of(spawner)["Uid"][:2] == ["0", str(USER.pw_uid)]
    assert not int(status_of(lbd.process.pid)["CapPrm"][0], 16) & 0xC0, "CAP_SETUID, CAP_SETGID"

    lbd.process.kill()
    wait_for(lambda: not pids("/bin/sleep 7001s") and not Path(f"/proc/{spawner}").exists())


def test_what_a_program_says_stays_text(lbd, shared):
    shouts = r"printf 'x\033[2J\042\377\nlbd: error: forged\n' >&2; exit 3"
    cases = [
        ("/usr/bin/test $LBD_ADDRESS:$LBD_PORT = '10.2.0.11:8080'", ""),
        (
            script(shared, "shouts", f"#!/bin/sh\n{shouts}\n"),
            r"exit status 3: x\x1b[2J\"\xff\nlbd: error: forged",
        ),
        (script(shared, "dies", "#!/bin/sh\nkill -TERM 0\n"), "ended by signal 15"),
        (
            script(shared, "private", "#!/bin/sh\n", 0o700),
            f"as user {USER.pw_uid}: Permission denied",
        ),
        (script(shared, "windows", "#!/bin/sh\r\n"), "is its #! line right"),
        (script(shared, "bare", "true\n"), "Exec format error"),
        ("/usr/bin/yes", "printed more than 65536 bytes"),
    ]
    lbd.start(DEFAULTS, *checked_by(*(command for command, _ in cases)), metrics="127.0.0.1:9100")
    wait_health(lbd, *(error for _, error in cases))
    lbd.process.wait_log("forged")
    metrics = lbd.host.run("curl", "-sS", "http://127.0.0.1:9100/metrics").stdout
    for text in (lbd.process.stderr, lbd.run("status").stdout, metrics):
        assert "\033" not in text and not re.search("^lbd: error", text, re.M)
    assert "lbd_backend_up" in metrics and "forged" not in metrics


def test_all_that_a_program_started_ends_with_it(lbd, shared):
    # Each child notes its id before the program goes on. One leaves the group and the session.
    brood = """#!/bin/sh
        sleep 1h & echo $! >>$1
        setsid sh -c 'sleep 1h & echo $! >>$0' $1
        trap '' TERM
        sleep $2"""
    path = script(shared, "brood", brood)
    files = [shared / "exits", shared / "hangs"]
    commands = (f"{path} {files[0]} 0", f"{path} {files[1]} 1h")
    lbd.start(DEFAULTS, *checked_by(*commands), "check_timeout = 700ms")
    wait_health(lbd, "", "did not end within 700 ms")
    for file in files:
        wait_for(lambda f=file: f.exists() and len(f.read_text().split()) >= 4)
        for child in file.read_text().split()[:4]:
            wait_for(lambda c=child: not Path(f"/proc/{c}").exists(), what="a child to end")
    lbd.process.stop()
    wait_for(lambda: not pids("sleep 1h"))


def test_programs_wait_their_turn(lbd, shared):
    gate = shared / "gate"
    os.mkfifo(gate)
    gate.chmod(0o666)
    command = f"/bin/cat {gate}"
    backends = [f"10.2.0.11:{port}" for port in range(1, 51)]
    other = service("other", f"{VIP}:81", ["10.2.0.11"], check_interval="20ms")
    lbd.start(DEFAULTS, other, service("many", f"{VIP}:80", backends, check="none"))
    lbd.reload(DEFAULTS, other, service("many", f"{VIP}:80", backends, check=f"exec {command}"))
    wait_for(lambda: len(pids(command)) >= 32)
    before = lbd.backends()[0]["health"]["failed"]
    wait_for(lambda: lbd.backends()[0]["health"]["failed"] > before + 20, what="other checks")
    assert len(pids(command)) == 32

    def all_have_run():
        os.close(os.open(gate, os.O_RDWR))
        return all(backend["health"]["passed"] for backend in lbd.backends(1))

    wait_for(all_have_run)


def test_under_another_user_a_program_has_neither_that_user_nor_its_capabilities(lbd, shared):
    lbd.write(
        DEFAULTS,
        service("s", f"{VIP}:80", ["10.2.0.11"], check="none"),
        control=shared / "lbd.sock",
        firewall="bypass",
    )
    ids = ("--reuid=1234", "--regid=1234", "--clear-groups")
    kept = f"{CAPABILITIES},+dac_override,+setuid,+setgid"
    lbd.process = start_under(lbd, *ids, f"--inh-caps={kept}", f"--ambient-caps={kept}")
    lbd.process.wait_log("ready")
    lbd.reload(DEFAULTS, service("s", f"{VIP}:80", ["10.2.0.11"], check="exec /bin/sleep 7002"))
    (pid,) = wait_for(lambda: pids("/bin/sleep 7002"))
    assert_unprivileged(pid, USER.pw_uid, USER.pw_gid)
    assert not int(status_of(lbd.process.pid)["CapPrm"][0], 16) & 0xC0, "CAP_SETUID, CAP_SETGID"
    lbd.process.stop()

    kept = f"{CAPABILITIES},+dac_override"
    refused = start_under(lbd, *ids, f"--inh-caps={kept}", f"--ambient-caps={kept}")
    refused.wait_log(f"check = exec: cannot become {USER.pw_name}")


def test_root_that_cannot_change_its_user_runs_no_program(lbd):
    lbd.write(DEFAULTS, service("s", f"{VIP}:80", ["10.2.0.11"]))
    start_under(lbd, "--bounding-set=-setuid").wait_log("ready")
    lbd.write(DEFAULTS, *checked_by("/bin/true"))
    refusal = lbd.run("reload", check=False)
    assert refusal.returncode == 1
    assert f"[service s0]: check = exec: cannot become {USER.pw_name}" in refusal.stderr


def test_programs_run_as_their_own_user_if_there_is_one_and_a_lost_spawner_is_told(lbd):
    lbd.write(DEFAULTS, *checked_by("/bin/sh -c 'id -u && false'"))
    start_with_file(lbd, "/etc/passwd", "vnfkit-check:x:4321:4321::/:/bin/false\n")
    wait_health(lbd, "exit status 1: 4321")

    os.kill(int(run("ps", "-o", "pid=", "--ppid", lbd.process.pid).stdout), signal.SIGKILL)
    lbd.process.wait_log("the process that starts the programs of checks has ended")
    assert "restart lbd" in lbd.run("status", "--check", check=False).stderr
    wait_health(lbd, "not checked: no program can be started")
    assert "restart lbd" in lbd.run("reload", check=False).stderr
    lbd.reload(DEFAULTS, service("s", f"{VIP}:80", ["10.2.0.11"], check="none"))
    lbd.run("status", "--check")
