"""Kill -9 the client or a worker at random moments, and check each run that follows."""

import argparse
import random
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.faults.runs import Kills

parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
parser.add_argument("--kills", type=int, default=100)
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

with TemporaryDirectory() as folder:
    kills, chance, done = Kills(Path(folder)), random.Random(options.seed), 0
    while done < options.kills:
        victim, share = ("client", "worker")[done % 2], chance.random()
        print(f"{done + 1}: {victim} at {share:.0%} of a run: ", end="", flush=True)
        kept = kills.trial(victim, share)
        print("too late, so not counted" if kept is None else f"{kept} finished groups kept")
        done += kept is not None
print(f"{done} kills: every re-run equalled a clean run, rewrote no finished group, and left no process.")
