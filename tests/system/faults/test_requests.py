# SPDX-License-Identifier: BSD-2-Clause
"""Each daemon's own control commands, with fields of the wrong type or far out of range."""

import itertools

import pytest

ODD = [None, True, -1, 2**32, 2**63 - 1, 0.5, "", "%s%n\x1b[2J", "é" * 5000, [], [1, None], {}]

# Every command that takes fields, with values that lead past its first check.
COMMANDS = {
    "lbd": {
        "check": {"services": ["web"]},
        "flows": {"service": "web", "all": True, "cursor": 0},
        "kill": {"client": "192.0.2.0/24", "service": "web", "cursor": 0},
        "backend": {"service": "web", "backend": "10.2.0.11"},
        "drain": {"service": "web", "backend": "10.2.0.99"},
        "enable": {"service": "web", "backend": "10.2.0.11:8080"},
    },
    "dpid": {"top": {"lines": 5}},
    "vnuioad": {
        "explain": {"name": "busy"},
        "prepare": {"xml": "<domain/>"},
        "release": {"name": "busy"},
    },
}


@pytest.mark.parametrize("name", COMMANDS)
def test_odd_fields_are_answered_and_change_nothing(request, name):
    subject = request.getfixturevalue(name)
    subject.start(0)
    subject.hold_traffic()
    for command, fields in COMMANDS[name].items():
        for field, value in itertools.product(fields, ODD):
            reply = subject.answer({"command": command, **fields, field: value})
            assert list(reply) in (["result"], ["error"])
            error = reply.get("error", "")
            assert "unknown command" not in error and "out of memory" not in error
    for faulty in ("", [], {}, {"command": 1}, {"command": "x"}):
        assert "unknown command" in subject.answer(faulty)["error"]
    subject.wait_in_force(0)
    subject.assert_traffic_flows()
    subject.stop()
