"""`python -m tests.same_figures OUT OUT` fails unless two runs gave the same figures, times aside."""

import json
import math
import sys
from pathlib import Path


def numbers(value, place=""):
    """Every number in a summary, by its place."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if "seconds" not in str(key):
                yield from numbers(inner, f"{place}/{key}")
    elif isinstance(value, int | float):
        yield place, value


def main(*outs):
    first, second = (
        dict(numbers(json.loads(Path(out, "summary.json").read_bytes())["datasets"])) for out in outs
    )
    assert first and first.keys() == second.keys(), sorted(first.keys() ^ second.keys())
    differences = {
        place: (value, second[place])
        for place, value in first.items()
        if not math.isclose(value, second[place], rel_tol=1e-9, abs_tol=1e-12)
    }
    assert not differences, differences
    print(f"All {len(first)} figures agree.")


if __name__ == "__main__":
    main(*sys.argv[1:])
