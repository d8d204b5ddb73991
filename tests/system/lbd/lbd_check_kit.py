# SPDX-License-Identifier: BSD-2-Clause
"""Certificates, the examples, and waiting on what the checks find."""

import contextlib
import shutil

from lbd_rig import Lbd

from lab import ROOT, LabError, program, run, wait_for


def start_example(host, name):
    """Runs an unchanged copy of the example's file, in the host's folder."""
    lbd = Lbd(host)
    shutil.copy(ROOT / f"examples/lbd-{name}/lb.conf", lbd.path)
    return lbd.start()


def start_with_file(lbd, path, text):
    """Starts lbd in a mount namespace of its own, where the file at `path` has this text."""
    own = lbd.host.write("own-file", text)
    words = (f'mount --bind "$0" {path} && exec "$@"', own, program("lbd"), "-c", lbd.path)
    lbd.process = lbd.host.daemon("unshare", "--mount", "sh", "-c", *words)


def certificate(folder, name, *names, issuer=None):
    """Writes NAME.crt and NAME.key, and returns both. With no issuer it is an authority's."""
    made, key = folder / f"{name}.crt", folder / f"{name}.key"
    words = ["-subj", f"/CN={name}", "-keyout", key, "-out", made]
    if issuer:
        words += ["-CA", folder / f"{issuer}.crt", "-CAkey", folder / f"{issuer}.key"]
    if names:
        words += ["-addext", f"subjectAltName={','.join(names)}"]
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", *words)
    return made, key


def nginx_tls(made, key):
    return f"ssl_protocols TLSv1.3; ssl_certificate {made}; ssl_certificate_key {key};"


def wait_health(lbd, *errors):
    """Waits until each backend, in all services, is up ("") or down with this in its error."""

    def differences():
        found = [(s["name"], b) for s in lbd.status()["services"] for b in s["backends"]]
        return [
            (name, backend["state"], backend["health"]["error"], error)
            for (name, backend), error in zip(found, errors, strict=True)
            if (backend["state"], backend["effective_weight"] > 0)
            != (("down", False) if error else ("up", True))
            or error not in (backend["health"]["error"] or "")
        ]

    seen = []
    with contextlib.suppress(LabError):
        wait_for(lambda: seen.append(differences()) or not seen[-1])
    assert seen[-1:] == [[]], seen[-1:]
