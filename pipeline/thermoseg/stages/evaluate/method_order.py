"""The order of a dataset's methods, from the lowest error to the highest."""

from thermoseg.stages.evaluate.totals import Totals
from thermoseg.stages.view import View


def count_mask_gaps(totals: Totals, method: str) -> dict[str, int]:
    """Count the scored frames on which a method `failed`, or whose mask is `missing` or wrongly `empty`.

    A mask is wrongly empty if the reference has a face. The result has a count under each of the three words.
    """
    return {gap: totals.count(f"{gap} and scored", method) for gap in ("failed", "missing", "empty")}


def gave_no_mask(totals: Totals, method: str) -> bool:
    """Return whether a method's mask failed, is missing or is empty on every scored frame."""
    return sum(count_mask_gaps(totals, method).values()) >= totals.count("scored")


def methods_by_error(view: View, totals: Totals) -> list[str]:
    """Return the methods in order of rising E1, or an empty list if no frame is scored.

    Methods that gave no mask come last: where faces are small, empty masks may have the lowest E1.
    """
    scored = view.methods if totals.count("scored") else []
    return sorted(scored, key=lambda name: (gave_no_mask(totals, name), totals.mean("e1", name)))


def method_to_compare_with(against: str | None, ranked: list[str]) -> str:
    """Return the method that all others are compared with: `against` if it is in `ranked`, or else the best.

    `against` is the job's setting of that name, and `ranked` comes from `methods_by_error`.
    """
    return against if against in ranked else ranked[0]
