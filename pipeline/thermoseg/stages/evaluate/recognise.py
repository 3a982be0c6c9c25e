"""Test each method's masks by how well eigenfaces recognise people in the masked frames.

The test runs on up to three subsets: all frames, those with artifacts such as glasses, and those without. Its
results have a row for each source of masks, which is a method or the reference, and one for frames that are
not masked.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from thermoseg.cluster.pool import MapReduce
from thermoseg.job.options import REFERENCE, UNSEGMENTED
from thermoseg.recognition.eigenfaces import (
    SIDE,
    VERSION,
    face_vector,
    figures_of,
    leading_faces,
    tally_pairs,
)
from thermoseg.recognition.leave_one_out import Portion
from thermoseg.recognition.options import Eigenfaces
from thermoseg.recognition.tally import Tally
from thermoseg.segmentation.method import SCENE_VERSION
from thermoseg.stages.context import Context
from thermoseg.stages.evaluate.subject_sample import Members, Sample, joined_members, members_of
from thermoseg.stages.evaluate.totals import Totals
from thermoseg.stages.reduction import Reduction, ShardResult, reduce_shards
from thermoseg.stages.reuse import group_name, look_up, missing_groups
from thermoseg.stages.view import Additions, Positions, View
from thermoseg.store.groups import Store
from thermoseg.store.keys import key_of_array

ALL = "all"  # the subset of all frames
SUBSETS = {"with_artifacts": "yes", "without_artifacts": "no"}  # each with its value of `artifacts`
VECTORS_IN_A_TASK = 80_000  # of a kilobyte each
PAIRS_IN_A_PORTION = 1_000_000  # at least, since each portion decomposes the gallery again
MOST_TALLIES = 48  # of 5 MB each, that one task adds up
EIGENFACES_SHOWN = 7
SHOWN_FROM = 400  # frames at most, which are enough for the report's picture


def _make_face_vectors(view: View, masks: list[str], sample: Sample, version: str) -> ShardResult:
    """Return the face vectors of one shard's sampled frames: one for each of `masks`, and one unmasked.

    A face vector is the face cut out, scaled to a fixed size and flattened. The result's table comes from
    `members_of`, and its array `vectors` is indexed by source of masks and then by frame. `version` is an
    argument only so that a new version changes the stored result's key.
    """
    positions, members = members_of(view, sample, masks, REFERENCE not in masks or view.catalogue["scored"])
    vectors = np.zeros((len(masks) + 1, len(positions), SIDE * SIDE), np.uint8)
    for at, (frame, found) in enumerate(view.picks(positions, masks, largest_face=True).load(view.store)):
        vectors[:, at] = [face_vector(frame, mask) for mask in (*found.values(), np.ones(frame.shape, bool))]
    return ShardResult(members, {"vectors": vectors} if len(positions) else {})


VECTORS = Reduction("vectors", version=2, chunk=_make_face_vectors, combine=joined_members, reads_pixels=True)


class _ValidationTask(NamedTuple):
    """What one task tests: some sources of masks, on one subset of the sampled frames."""

    parts: tuple[str, ...]  # the groups that hold the face vectors
    order: Positions  # each frame's position, when the vectors of `parts` are laid end to end
    subjects: Positions
    sessions: Positions
    gallery_row: int  # the number of the masks that cut the gallery's faces
    rows: list[int]  # the numbers of the masks to validate
    options: Eigenfaces


class _TalliedPortion(NamedTuple):
    """What one task found when it matched a share of a `_ValidationTask`'s probes with the gallery.

    A `Tally` holds the distances of the genuine and impostor pairs for one source of masks.
    """

    tallies: dict[str, Tally]  # by row
    pictures: dict[
        str, NDArray[np.float32]
    ]  # the first eigenfaces, in the first portion of the gallery's row


def recognise(context: Context, view: View, totals: Totals) -> Additions:
    """Test a dataset's masks by eigenface recognition, or say in the figure `recognition` why not.

    That figure describes the experiment. Each method's results are in the group that the dataset's record
    lists under the purpose "recognition".
    """
    options, labelled = context.job.recognition, totals.count("scored") > 0
    frames = totals.by_subject("scored" if labelled else "frames")
    if not options.enabled or not view.methods:
        return _skipped("the job does not ask for it")
    if not totals.by_subject("frames"):
        return _skipped("the frames have no subjects")
    if reason := _why_no_pairs(list(frames.values())):
        return _skipped(reason)

    gallery = REFERENCE if labelled else options.gallery or view.stand_in
    masks = [*view.methods, REFERENCE] if labelled else view.methods
    sample = Sample() if sum(frames.values()) <= options.exact_limit else Sample.of(frames, options.sample)
    vectors = reduce_shards(context, view, VECTORS, masks, sample, VERSION, methods=view.methods)
    members = Members.of(vectors.table)
    if _why_no_pairs(members.sessions_by_subject):
        return _skipped("its sample is too small for pairs of both kinds: raise recognition.sample")
    settings = Eigenfaces(**options.model_dump(include=set(Eigenfaces.model_fields)))
    if sample.share < 1:  # the sampling error is larger than what the inexact protocol adds
        settings = settings.model_copy(update={"exact_limit": 0})
    figures_group = _validate(context, view, members, [*masks, UNSEGMENTED], gallery, settings)
    about: dict[str, Any] = {
        "frames": len(members.order),
        "subjects": int(members.subjects.max()) + 1,
        "gallery": gallery,
        "sessions": members.rule,
        "protocol": context.store.attributes(figures_group)["subsets"][ALL][UNSEGMENTED]["protocol"],
    }
    if sample.share < 1:
        about["sampled_from"] = sum(frames.values())
    return Additions({"recognition": about}, {"recognition": figures_group}, {VECTORS.name: vectors.group})


def _skipped(reason: str) -> Additions:
    return Additions({"recognition": {"skipped": reason}})


def _why_no_pairs(frames_by_subject: list[int]) -> str | None:
    """Return why recognition cannot be tested, or None if it can.

    The test needs two frames of one subject, and frames of two subjects.
    """
    if len(frames_by_subject) < 2:
        return "it needs test frames of two subjects or more"
    return None if max(frames_by_subject) > 1 else "no subject has two test frames"


def _validate(
    context: Context, view: View, members: Members, rows: list[str], gallery: str, settings: Eigenfaces
) -> str:
    """Test each source of masks in `rows` on each subset, and return the group that holds the figures.

    `gallery` is the one of `rows` whose masks cut out the gallery's faces. Only the results that the store
    lacks are computed.
    """
    artifacts = members.table["artifacts"].to_numpy()
    subsets = {ALL: np.arange(len(artifacts))} | {
        name: chosen for name, value in SUBSETS.items() if len(chosen := np.flatnonzero(artifacts == value))
    }
    scaling = SCENE_VERSION, view.settings.window
    inputs = members.key, scaling, rows.index(gallery), settings.model_dump_json(), VERSION
    figures_group, is_stored, _ = look_up(
        context.store,
        "recognition",
        inputs,
        rows,
        [(name, key_of_array(each)) for name, each in subsets.items()],
    )
    if is_stored:
        return figures_group
    tasks, groups = {}, {subset: list[str]() for subset in subsets}
    for subset, chosen in subsets.items():
        # All rows share one decomposition, until the vectors would no longer fit a worker.
        rows_in_a_task = (
            len(rows) if len(chosen) <= settings.exact_limit else 1 + VECTORS_IN_A_TASK // len(chosen)
        )
        for start in range(0, len(rows), rows_in_a_task):
            task_rows = list(range(len(rows)))[start : start + rows_in_a_task]
            group = group_name("validation", inputs, key_of_array(chosen), task_rows)
            frames = members.order[chosen], members.subjects[chosen], members.sessions[chosen]
            tasks[group] = _ValidationTask(members.parts, *frames, rows.index(gallery), task_rows, settings)
            groups[subset].append(group)
    if plans := [_plan_task(context, group, tasks[group]) for group in missing_groups(context.store, tasks)]:
        context.pool.reduce(f"{view.name}: validating with eigenfaces", plans)
    found = {group: context.store.attributes(group) for group in tasks}
    figures = {
        subset: {
            rows[int(row)]: each for group in groups[subset] for row, each in found[group]["rows"].items()
        }
        for subset in subsets
    }
    faces = next(group for group in groups[ALL] if "variables" in found[group])
    context.store.write(figures_group, attributes={"subsets": figures, "eigenfaces": faces, "parts": [faces]})
    return figures_group


def _plan_task(context: Context, group: str, task: _ValidationTask) -> MapReduce:
    """Return the map and reduce that carries out `task`, and stores the figures as `group`.

    With up to `exact_limit` frames, each frame in turn is a probe against the others. That is slow, so
    several workers may each take a share of the probes. The figures are the same either way.
    """
    frames, portions = len(task.order), 1
    if frames <= task.options.exact_limit:
        portions = max(1, min(frames**2 // PAIRS_IN_A_PORTION, MOST_TALLIES // len(task.rows)))
        portions = min(portions, context.pool.capacity)
    calls = [(context.store, task, Portion(number, portions)) for number in range(portions)]
    return MapReduce(_tally_portion, calls, _store_figures, [(context.store, group)])


def _tally_portion(store: Store, task: _ValidationTask, portion: Portion) -> _TalliedPortion:
    needed = sorted({task.gallery_row, *task.rows})

    def read(part: str) -> NDArray[np.uint8]:
        return store.read(part, "vectors")[needed]

    stacked = np.concatenate(list(store.map_requests(read, task.parts)), axis=1)
    vectors = {row: each[task.order] for row, each in zip(needed, stacked, strict=True)}
    gallery, probes = vectors[task.gallery_row], {str(row): vectors[row] for row in task.rows}
    tallies = tally_pairs(gallery, probes, task.subjects, task.options, task.sessions, portion)
    if portion.number or task.gallery_row not in task.rows:
        return _TalliedPortion(tallies, {})
    shown = gallery[:: len(gallery) // SHOWN_FROM + 1]
    return _TalliedPortion(tallies, {"faces": leading_faces(shown, EIGENFACES_SHOWN).astype("f4")})


def _store_figures(portions: list[_TalliedPortion], store: Store, group: str) -> None:
    store.write(group, portions[0].pictures, {"rows": figures_of([portion.tallies for portion in portions])})
