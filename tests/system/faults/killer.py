# SPDX-License-Identifier: BSD-2-Clause
"""Kills a program at a chosen step, through kill_at_step.c.

VNFKIT_THOROUGH=1 tries every step. Otherwise a few are drawn, by VNFKIT_SEED.
"""

import mmap
import os
import random

from lab import BUILD

PLENTY = 1 << 40
THOROUGH = bool(os.environ.get("VNFKIT_THOROUGH"))


class Killer:
    def __init__(self, folder):
        path = folder / "steps"
        path.write_bytes(bytes(8))
        with path.open("r+b") as file:
            self._left = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
        preload = BUILD / "tests/system/faults/libkill_at_step.so"
        self.prefix = ("env", f"LD_PRELOAD={preload}", f"KILL_AT_STEP={path}")
        self.allow(PLENTY)

    def allow(self, steps):
        self._left[0] = self._allowed = steps

    @property
    def taken(self):
        return self._allowed - self._left[0]

    @property
    def struck(self):
        return self._left[0] < 0

    def at_each_step(self, name, trial, sample=3):
        """Calls trial(arm) once to count the steps after arm(), and then for each that is chosen.

        A trial calls disarm() once the program has died or done its work.
        """

        def attempt(steps):
            print(f"{name}: allowing {steps} steps")
            trial(lambda: self.allow(steps))
            return self._outcome

        count, _ = attempt(PLENTY)
        assert count > 0, "the preload saw no step"
        chosen = range(count)
        if not THOROUGH:
            draw = random.Random(f"{name} {os.environ.get('VNFKIT_SEED', 1)}")
            # One of the first few always comes, even in a run that takes fewer steps.
            early = draw.randrange(min((count + 1) // 2, 8))
            chosen = {early, *draw.sample(chosen, min(sample - 1, count))}
        kills = sum(attempt(steps)[1] for steps in sorted(chosen))
        print(f"{name}: survived {kills} kills in {count} steps")
        assert kills > 0

    def disarm(self):
        self._outcome = self.taken, self.struck
        self.allow(PLENTY)
