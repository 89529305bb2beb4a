"""What the engine adds to a step of one small layer, beside what Lightning adds."""

import json
import subprocess
import sys

from benchmarks.server.figures import compare, show
from benchmarks.server.ours import Ours
from benchmarks.server.peers import Peers


def time_steps(_ours: Ours, _peers: Peers) -> None:
    # In a process of its own, since only it needs torch.
    command = [sys.executable, "-m", "benchmarks.server.loops"]
    bare, engine, lightning = json.loads(subprocess.check_output(command))
    compare("the engine's cost a step", engine - bare, "ms", "Lightning", lightning - bare, 2)
    show("  on top of a bare loop's", bare, "ms")
