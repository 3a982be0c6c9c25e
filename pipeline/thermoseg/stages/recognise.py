"""Eigenface validation of every method's masks: overall, with artifacts and without."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from thermoseg.cluster.pool import Arguments
from thermoseg.job.options import REFERENCE, UNSEGMENTED
from thermoseg.recognition.eigenfaces import VERSION
from thermoseg.recognition.options import Eigenfaces
from thermoseg.stages.context import Context, derived
from thermoseg.stages.tasks.recognise import cut_vectors, validate_rows
from thermoseg.stages.view import Positions, View
from thermoseg.store.keys import key_of_array

ALL = "all"
VECTORS_IN_A_TASK = 50_000  # of a kilobyte each
SUBSETS = {"with_artifacts": "yes", "without_artifacts": "no"}


def recognise(context: Context, view: View) -> dict[str, Any]:
    """Describe the validation, and name its figures and curves as the dataset's derived `recognition`."""
    options, catalogue = context.job.recognition, view.catalogue
    labelled = bool(catalogue["scored"].any())
    named = catalogue["subject"] != ""
    positions = view.where(named & catalogue["scored"] if labelled else named)
    subjects = pd.factorize(catalogue["subject"].iloc[positions])[0]
    if reason := _obstacle(context, view, subjects):
        return {"skipped": reason}

    gallery = REFERENCE if labelled else options.gallery or view.stand_in
    masks = [*view.methods, REFERENCE] if labelled else view.methods
    artifacts = catalogue["artifacts"].iloc[positions].to_numpy()
    subsets = {ALL: np.arange(len(positions))} | {
        name: members for name, value in SUBSETS.items() if len(members := np.flatnonzero(artifacts == value))
    }
    settings = Eigenfaces(**options.model_dump(include=set(Eigenfaces.model_fields)))
    content = view.content_key(positions, masks)
    inputs = (content, key_of_array(subjects), masks.index(gallery), settings.model_dump_json(), VERSION)
    note = derived(
        "recognition", inputs, masks, [(name, key_of_array(each)) for name, each in subsets.items()]
    )

    if context.store.find(note) is None:
        blocks = view.by_block(positions)
        parts = [derived("vectors", view.content_key(block, masks), VERSION) for block in blocks]
        cuts = {part: partial(_picks, view, block, masks) for part, block in zip(parts, blocks, strict=True)}
        context.derive(f"{view.name}: cutting faces", cut_vectors, cuts)
        order = order_within(blocks, positions)
        rows = [*masks, UNSEGMENTED]
        calls: dict[str, Callable[[], Arguments]] = {}
        members_of: dict[str, list[str]] = {}
        for subset, members in subsets.items():
            # All rows share one decomposition, until the vectors would no longer fit a worker together.
            together = (
                len(rows) if len(members) <= settings.exact_limit else 1 + VECTORS_IN_A_TASK // len(members)
            )
            for batch in (list(range(len(rows)))[at : at + together] for at in range(0, len(rows), together)):
                group = derived("validation", inputs, key_of_array(members), batch)
                arguments = (parts, order[members], subjects[members], masks.index(gallery), batch, settings)
                calls[group] = partial(tuple, arguments)
                members_of.setdefault(subset, []).append(group)
        context.derive(f"{view.name}: validating with eigenfaces", validate_rows, calls)
        found = {group: context.store.attributes(group) for group in calls}
        figures = {
            subset: {rows[int(row)]: each for group in groups for row, each in found[group]["rows"].items()}
            for subset, groups in members_of.items()
        }
        faces = next(group for group in members_of[ALL] if "variables" in found[group])
        context.store.write(
            note, attributes={"subsets": figures, "eigenfaces": faces, "parts": [*parts, faces]}
        )
    view.record.derived["recognition"] = note
    protocol = context.store.attributes(note)["subsets"][ALL][UNSEGMENTED]["protocol"]
    return {
        "frames": len(positions),
        "subjects": int(subjects.max()) + 1,
        "gallery": gallery,
        "protocol": protocol,
    }


def order_within(blocks: list[Positions], positions: Positions) -> Positions:
    """Where each of `positions` lies when the blocks are laid end to end."""
    return np.asarray(pd.Index(np.concatenate(blocks)).get_indexer(positions), np.intp)


def _picks(view: View, positions: Positions, masks: list[str]) -> Arguments:
    return (view.picks(positions, masks, largest_face=True),)


def _obstacle(context: Context, view: View, subjects: Positions) -> str | None:
    if not context.job.recognition.enabled or not view.methods:
        return "the job does not ask for it"
    if (view.catalogue["subject"] == "").all():
        return "the frames have no subjects"
    if not subjects.any():
        return "it needs test frames of two subjects or more"
    return None if np.bincount(subjects).max() > 1 else "no subject has two test frames"
