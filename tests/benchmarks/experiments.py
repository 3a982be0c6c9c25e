"""Folds and sweeps on few and on many labelled frames: wall time, and the masks that each run computes."""

import json
import shutil

from tests.benchmarks.frames import archive
from tests.benchmarks.pipeline import cost

SIZES = (120, 10_000)
MU, PRIORS = [0.03, 0.1, 0.3, 1.0], [0.1, 0.3, 0.5, 0.7]
# Each case: its name, whether it starts from an empty store, its folds, and its method tables.
CASES = (
    ("half of the subjects", True, None, ""),
    ("then 5 folds", False, 5, ""),
    ("then a fold for each subject", False, "subject", ""),
    ("the same, unchanged", False, "subject", ""),
    ("5 folds", True, 5, ""),
    ("4 values of method2", True, None, f"[methods.method2]\ncontour.mu = {MU}"),
    ("then a fifth", False, None, f"[methods.method2]\ncontour.mu = {[*MU, 3.0]}"),
    ("then 4 values of pavlidis", False, None, f"[methods.pavlidis]\nface_prior = {PRIORS}"),
    ("then those in 5 folds", False, 5, f"[methods.pavlidis]\nface_prior = {PRIORS}"),
)


def run(data, scratch, sizes=SIZES):
    out, job = scratch / "out", scratch / "experiment.toml"
    for count in sizes:
        folder = archive(data, scratch, count, masks=True)
        for name, afresh, folds, tables in CASES:
            if afresh:
                shutil.rmtree(out, ignore_errors=True)
            job.write_text(f"[datasets.faces]\npath = {json.dumps(str(folder))}\n{tables}\n")
            options = ["--folds", folds] if folds else []
            seconds, client, _ = cost("run", job, "--out", out, "--workers", 2, *options)
            rows = json.loads((out / "summary.json").read_text())["datasets"]["faces"]["methods"].values()
            masks = sum(row["computed"] + (row["sweep"] or {}).get("computed", 0) for row in rows)
            yield f"{count:,} frames, {name}", f"{seconds:.1f} s, {masks:,} masks, client {client:.0f} MB", ""
