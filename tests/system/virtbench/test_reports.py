# SPDX-License-Identifier: BSD-2-Clause
"""virtbench without a guest: --host-only, compare, and misuse."""

import json
import os
import shutil

import pytest
from virtbench_page import Page

from lab import program, run

STEADY = [100, 101, 99, 100, 102, 98]
NOISY = [60, 140, 100, 80, 130, 90]

# Takes TYPE DEVICE FOLDER PROGRAM ARGUMENT...; the new root has no other disk.
IN_NEW_ROOT = """\
mount -t "$1" "$2" "$3"
cd "$3"
mkdir dev tmp
cp -a --parents /dev/null "$2" .
cp "$4" program
for folder in usr bin lib lib64 etc proc sys; do
    [ -d /$folder ] || continue
    mkdir $folder
    mount --rbind /$folder $folder
done
shift 4
exec chroot . /program "$@"
"""


def virtbench(*arguments, status=0):
    result = run(program("virtbench"), *arguments, check=False, timeout=600)
    assert result.returncode == status, result.stderr
    return result


def report(kind="run", version=1, **rows):
    return {
        "format": "virtbench",
        "version": version,
        "kind": kind,
        "complete": True,
        "host": {"kernel": "Linux 6.1"},
        "guest": {"accelerator": "kvm"},
        "results": [
            {
                "id": name,
                "title": name,
                "unit": "B/s",
                "host": {"samples": host},
                "guest": {"samples": guest},
            }
            for name, (host, guest) in rows.items()
        ],
    }


def scaled(samples, factor):
    return [sample * factor for sample in samples]


@pytest.fixture
def save(tmp_path):
    def write(name, content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        (tmp_path / name).write_text(text, encoding, newline="\r\n")
        return tmp_path / name

    return write


def test_host_only_needs_no_libvirt_and_compares_with_itself(tmp_path):
    disk = tmp_path / "a:b $HOME.img"
    disk.write_bytes(b"x" * (32 << 20))
    only = ("--only", "disk-buffered, NET-localhost-both", "--host-disk", disk)
    saved = tmp_path / "a.json"
    result = virtbench("run", "--host-only", "--quick", "--repeats=2", *only, "--json", "-o", saved)
    measured = json.loads(result.stdout)
    assert measured == json.loads(saved.read_text())
    assert measured["guest"] is None and not measured["emulated"]
    assert [len(row["control"]["samples"]) for row in measured["results"]] == [2, 2]
    assert "Nothing changed beyond noise" in virtbench("compare", saved, saved).stdout
    assert sorted(tmp_path.iterdir()) == [saved, disk]


@pytest.mark.parametrize("kind", ["ext4", "tmpfs"])
def test_host_only_finds_the_device_under_the_root(kind, tmp_path):
    """The tmpfs stands for btrfs: the number of its device is not that of its source."""
    image, root = tmp_path / "image", tmp_path / "root"
    root.mkdir()
    run("mkfs.ext4", "-q", image, "40M")
    device = run("losetup", "--find", "--show", image).stdout.strip()
    arguments = ("run", "--host-only", "--seconds=1", "--repeats=1", "--only=disk-buffered")
    chroot = ("unshare", "--mount", "sh", "-ec", IN_NEW_ROOT, "sh", kind, device, root)
    with open(device, "rb"):
        # It goes when its last user does, however this test ends.
        run("losetup", "--detach", device)
        result = run(*chroot, program("virtbench"), *arguments, "--json")
    measured = json.loads(result.stdout)
    assert measured["host"]["disk"] == device and measured["complete"]


def test_no_result_depends_on_how_soon_iperf3_starts_or_how_it_takes_a_signal(tmp_path):
    deaf = tmp_path / "iperf3"
    deaf.write_text(
        "#!/bin/sh\ncase $* in *--format*) sleep 1.5; esac\n"
        f'exec env --block-signal {shutil.which("iperf3")} "$@"\n'
    )
    deaf.chmod(0o755)
    arguments = ("--host-only", "--seconds=1", "--repeats=1", "--only=net-localhost-both", "--json")
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert json.loads(run(program("virtbench"), "run", *arguments, env=path).stdout)["complete"]


def test_the_page_warns_of_noise_first_and_marks_what_it_clips(save, tmp_path):
    wild = [20, 400, 60]
    for samples, count in ((STEADY, 0), (wild, 1)):
        files = [save(name, report(x=(STEADY[: len(samples)], samples))) for name in "ab"]
        text = virtbench("compare", *files, "--html", tmp_path / "c.html").stdout
        page = Page(tmp_path / "c.html")
        classes = [attributes.get("class") for _, attributes in page.elements]
        assert (classes.count("warning"), classes.count("over")) == (count, 2 * count)
        assert ("Too noisy to rely on: 2 of 3" in text.partition("PROBE")[0]) == bool(count)
    assert page.text.index("Too noisy") < page.text.index("Nothing changed")


@pytest.mark.parametrize(
    ("name", "user", "cause"),
    [
        ("small", 0, "smaller than that; name another"),
        ("absent", 0, "No such file or directory; name another"),
        (".", 0, "neither a file nor a block device; name another"),
        ("closed", 0, "Permission denied, even for root"),
        ("closed", 1000, "Permission denied; be root there"),
    ],
)
def test_a_disk_that_cannot_be_read_has_its_cause_named(tmp_path, name, user, cause):
    (tmp_path / "small").write_text("small")
    (tmp_path / "closed").touch(0o600)
    os.chown(tmp_path / "closed", 1, 1)
    # In a user namespace, as in a container, root has no say over other users' files.
    confined = ("unshare", f"--map-user={user}", program("virtbench"), "run", "--host-only")
    result = run(*confined, "--only=disk", "--host-disk", tmp_path / name, check=False)
    assert result.returncode == 1 and cause in result.stderr


def test_compare_tells_change_from_noise(save, tmp_path):
    a = report(up=(STEADY, STEADY), down=(STEADY, STEADY), lost=(NOISY, NOISY), old=([1], [1]))
    b = report(
        up=(STEADY, scaled(STEADY, 1.3)),
        down=(scaled(STEADY, 0.5), scaled(STEADY, 0.5)),
        lost=(NOISY, scaled(NOISY[::-1], 1.3)),
    )
    b["host"]["kernel"] = "Linux <b>6.12\x1b"
    a["seconds"], b["seconds"] = 3, 1.0
    b["guest"]["accelerator"] = "tcg"
    files = save("a.json", a, "utf-8-sig"), save("b.json", b)
    changes = json.loads(virtbench("compare", *files, "--json").stdout)["changes"]
    assert {(c["id"], c["measure"]): c["verdict"] for c in changes if c["verdict"] != "noise"} == {
        ("up", "guest"): "better",
        ("up", "ratio"): "better",
        ("down", "host"): "worse",
        ("down", "guest"): "worse",
    }
    table = virtbench("compare", *files, "--html", tmp_path / "c.html").stdout
    for text in (table, Page(tmp_path / "c.html").text):
        assert "+30.0%" in text and "2 better and 2 worse, of 9" in text
        assert "Only A has old" in text and '"Linux <b>6.12?" in B' in text
        assert "3 s in A, and 1 s in B" in text
        assert "B: This measured emulation" in text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("PROBE  HOST  GUEST\n", "b.json:1:5: not valid JSON"),
        ("[]", "not a report of virtbench"),
        (report(version=2), "has version 2"),
        (report(kind="other"), "kind"),
        (report(x=(STEADY, [1, -1])), "results[0]: guest.samples[1] must be"),
        (report(x=(STEADY, ["fast"])), "results[0]: guest.samples[0] must be"),
        (report(x=(STEADY * 20, STEADY)), "at most 100"),
        (report(**{f"x{i}": ([], []) for i in range(33)}), "at most 32"),
        (report(kind="matrix", x=(STEADY, STEADY)), "only with another matrix"),
        (report(y=(STEADY, STEADY)), "no probe has two or more samples in both"),
    ],
)
def test_compare_refuses_what_it_cannot_use(save, content, message):
    files = save("a.json", report(x=(STEADY, STEADY))), save("b.json", content)
    assert message in virtbench("compare", *files, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run", "either DOMAIN or --host-only"),
        ("run web --host-only", "either DOMAIN or --host-only"),
        ("run web --only integr", 'did you mean "integer"'),
        ("run web --only net-remote", "needs --remote"),
        ("run --host-only --only net-host", "needs a guest"),
        ("matrix web --repeats 1", "--repeats"),
        ("run web --seconds 1.5s", "whole seconds"),
        ("run web --seconds 61", "--seconds"),
        ("run web --remote a;b", "--remote"),
        ("run web --remote server:65535", "--remote"),
        ("run web --host-address 0.0.0.0", "cannot reach the host"),
        ("matrix web --cpus 1", "at least two"),
        ("matrix web --only cpu", "does not take --only"),
    ],
)
def test_misuse(arguments, message):
    assert message in virtbench(*arguments.split(), status=2).stderr


def test_failures_come_before_any_measuring_and_change_no_file(tmp_path):
    old = tmp_path / "old.json"
    old.write_text("kept")
    for arguments, message in [
        (("--host-only", "--only=integer", "--html", tmp_path / "no/r.html"), "cannot write"),
        (("--host-only", "--only=disk", "--host-disk", old), "cannot read 32 MiB"),
        (("web", "--connect", "test:///default"), "not this host's QEMU driver"),
        (("web", "--connect", f"qemu:///system?socket={tmp_path}/none"), "is libvirtd running"),
    ]:
        result = virtbench("run", *arguments, "--output", old, status=1)
        assert message in result.stderr and "round" not in result.stderr
    assert old.read_text() == "kept"
