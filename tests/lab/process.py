# SPDX-License-Identifier: BSD-2-Clause
"""Commands, background processes, and waiting on conditions."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from .machine import EMULATED

T = TypeVar("T")
Word = str | int | Path
Result = subprocess.CompletedProcess[str]

# Long enough for a busy machine: only a failure ever waits this long.
DEADLINE_S = 300.0 if EMULATED else 60.0


class LabError(Exception):
    """A command failed, or a condition did not come true."""


def wait_for(condition: Callable[[], T | None], deadline: float = DEADLINE_S, what: str = "") -> T:
    """Polls until the condition gives a true value, and returns that. The deadline is seconds."""
    end = time.monotonic() + deadline
    pause = 0.001
    while True:
        late = time.monotonic() > end
        if value := condition():
            return value
        if late:
            raise LabError(f"waited {deadline:g} s for {what or 'a condition'}; got {value!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)


def run(
    *command: Word,
    check: bool = True,
    input: str | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = 2 * DEADLINE_S,
) -> Result:
    """Runs a command to its end and captures its output. `env` adds to the environment."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words,
        input=input or "",
        env={**os.environ, **env} if env else None,
        capture_output=True,
        text=True,
        errors="backslashreplace",
        timeout=timeout,
        check=False,
    )
    if check and result.returncode != 0:
        raise LabError(
            f"{shlex.join(words)} exited with {result.returncode}\n"
            f"{input or ''}{result.stdout}{result.stderr}"
        )
    return result


class Process:
    """A background command in a process group of its own. Its output goes to files."""

    def __init__(self, command: Sequence[Word], stem: Path, env: Mapping[str, str] | None) -> None:
        self.command = [str(word) for word in command]
        self._stdout = Path(f"{stem}.out")
        self._stderr = Path(f"{stem}.err")
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env={**os.environ, **env} if env else None,
                start_new_session=True,
            )
        self.pid = self._child.pid

    def __str__(self) -> str:
        return shlex.join(self.command)

    @property
    def stdout(self) -> str:
        return self._stdout.read_text(errors="backslashreplace")

    @property
    def stderr(self) -> str:
        return self._stderr.read_text(errors="backslashreplace")

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def wait_until(
        self, condition: Callable[[], object], what: str, deadline: float = DEADLINE_S
    ) -> None:
        """As wait_for, but gives up when the process ends, and shows its log on failure."""
        try:
            wait_for(lambda: condition() or not self.running, deadline, what)
        except LabError as error:
            raise LabError(f"{self}: {error}\n{self.stderr}") from None
        if not self.running and not condition():
            raise LabError(f"{self} exited with {self.wait()} before {what}\n{self.stderr}")

    def wait_log(self, pattern: str, count: int = 1, deadline: float = DEADLINE_S) -> None:
        """Waits until a regular expression has matched stderr `count` times since the start."""
        self.wait_until(
            lambda: len(re.findall(pattern, self.stderr)) >= count,
            f"the log to say {pattern!r}",
            deadline,
        )

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, deadline: float = DEADLINE_S) -> int:
        """The exit status, or minus the number of the signal that ended the process."""
        return self._child.wait(deadline)

    def stop(self, number: int = 15, deadline: float = DEADLINE_S) -> int:
        """Sends a signal, by default SIGTERM, and returns the exit status."""
        self.signal(number)
        return self.wait(deadline)

    def kill(self) -> None:
        """Ends the process and its children with SIGKILL."""
        # Once the leader is reaped, its id may belong to someone else.
        if self._child.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()
