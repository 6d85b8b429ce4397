import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

# A policy that notes each cell in which it runs, and misbehaves at certain settings.
POLICY = """
import os
import time
from dataclasses import dataclass
from pathlib import Path

import banditlab as bl
from banditlab.core.parallel import cores


class Learner:
    def __init__(self, lean):
        self.lean = lean

    def probabilities(self, offer, out):
        from leaning import FAVOURITE

        out[:] = 1
        out[FAVOURITE] += self.lean
        out /= out.sum()

    def update(self, offer, action, reward, propensity):
        pass


@dataclass(frozen=True)
class Mine(bl.policies.Policy):
    lean: int = 0

    def start(self, problem):
        with open("journal", "a") as journal:
            print(self.lean, os.getpid(), cores(), file=journal)
        while self.lean > 2 and Path("hold").exists():
            time.sleep(0.02)
        if self.lean == 66:
            os._exit(9)
        return Learner(1 / (13 - self.lean) + self.lean)
"""


class Project:
    sweep = "simulate -m policies=[mine] rounds=20 replications=4 figures=[]"

    def __init__(self):
        Path("policies").mkdir()
        Path("policies/mine.py").write_text(POLICY)
        Path("policies/mine.yaml").write_text("_target_: mine.Mine\n")
        Path("policies/leaning.py").write_text("FAVOURITE = 0\n")
        self.started = []

    def journal(self):
        """The lean, process and cores of each start since the last look."""
        path = Path("journal")
        lines = path.read_text().splitlines() if path.exists() else []
        path.unlink(missing_ok=True)
        return {tuple(map(int, line.split())) for line in lines}

    def computed(self):
        return sorted({lean for lean, *_ in self.journal()})

    def start(self, settings):
        line = [sys.executable, "-m", "banditlab", *shlex.split(f"{self.sweep} {settings}")]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        # Tests started in a shell's background ignore Ctrl-C, and their children would too.
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        process = subprocess.Popen(line, start_new_session=True, preexec_fn=heed, **pipes)
        self.started.append(process)
        return self.started[-1]


@pytest.fixture
def project(cli):
    """A working directory with a policy of the user's own."""
    yield (made := Project())
    for process in made.started:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
