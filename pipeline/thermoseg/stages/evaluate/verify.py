"""Test how well SIFT features tell whether a face is who it claims to be.

The experiment runs for each source of masks, each modality (the whole head or the face alone), and each
configuration of the matching.
"""

import math
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from thermoseg.errors import UsageError
from thermoseg.job.options import REFERENCE, Verification
from thermoseg.recognition.options import CropKind, Matching, Modality, Sift
from thermoseg.recognition.sift import VERSION, Features, describe
from thermoseg.segmentation.method import SCENE_VERSION
from thermoseg.stages.context import Context
from thermoseg.stages.evaluate.face_crops import face_crops
from thermoseg.stages.evaluate.subject_sample import Members, Sample, joined_members, members_of
from thermoseg.stages.evaluate.totals import TOTALS, Totals
from thermoseg.stages.reduction import Reduction, ShardResult, reduce_shards
from thermoseg.stages.reuse import look_up
from thermoseg.stages.view import Additions, Positions, View
from thermoseg.store.groups import Store

if TYPE_CHECKING:
    from thermoseg.recognition.experiment import KnownPairs

VERIFICATION_PREFIX = "verification/"  # of each row's name among the dataset's derived groups
FRAMES_IN_A_PART = 128


def _describe_crops(
    view: View, source: str | None, labelled: bool, sample: Sample, kind: CropKind, sift: Sift, version: str
) -> ShardResult:
    """Return the SIFT features of one shard's sampled frames, cropped by the masks of `source`.

    The result's table comes from `members_of`. Its arrays hold all frames' features end to end, and `counts`
    says how many each frame has. `source` is None for precropped frames. With `labelled`, only frames with a
    reference are taken. `version` is an argument only so that a new version changes the stored result's key.
    """
    eligible = not labelled or view.catalogue["reference"] != ""
    positions, members = members_of(view, sample, [source] if source else [], eligible)
    if not (features := [describe(crop, sift, kind) for crop in face_crops(view, positions, source, kind)]):
        return ShardResult(members)
    arrays = {name: np.concatenate([getattr(each, name) for each in features]) for name in Features._fields}
    return ShardResult(members, arrays | {"counts": np.array([len(each.descriptors) for each in features])})


FEATURES = Reduction("features", version=2, chunk=_describe_crops, combine=joined_members, reads_pixels=True)


def verify(context: Context, view: View) -> Additions:
    """Run the job's verification on a dataset, and return its figures and stored groups.

    The figure `verification` has a row for each source of masks, configuration and modality. If the dataset
    has too few subjects or frames, the figure `verification_skipped` says so instead. The result is empty if
    the job asks for no verification.
    """
    if (options := context.job.verification) is None:
        return Additions()
    totals = Totals(view.reduced(TOTALS.name))
    sources = _mask_sources(view, options, totals)
    labelled = REFERENCE in sources
    frames = totals.by_subject("labelled" if labelled else "frames")
    needs = "it needs two subjects with two frames each" + (" and masks" if labelled else "")
    if sum(count > 1 for count in frames.values()) < 2:
        return Additions({"verification_skipped": needs})

    sample = Sample.of(frames, options.sample)
    modalities: tuple[Modality, ...] = ("precropped",) if options.precropped else ("head", "face")
    rows, groups, reductions = {}, {}, {}
    for source, (name, configuration), modality in product(sources, options.chosen.items(), modalities):
        row, crop = _row_name(options, modality, name, source, sources[0]), configuration.crop_for(modality)
        reductions[VERIFICATION_PREFIX + row], table = reduce_shards(
            context,
            view,
            FEATURES,
            *(source, labelled, sample, crop, configuration.sift, VERSION),
            methods=[source] if source and source != REFERENCE else [],
            frames_in_a_batch=math.ceil(FRAMES_IN_A_PART / sample.share),
        )
        members = Members.of(table, distinct=True)  # a frame would match its own copy
        if sum(count > 1 for count in members.sessions_by_subject) < 2:
            advice = " in its sample: raise verification.sample" if sample.share < 1 else ""
            return Additions({"verification_skipped": needs + advice})
        inputs = (
            members.key,
            SCENE_VERSION,
            view.settings.window,
            crop,
            configuration.model_dump_json(exclude={"face"}),
        )
        group, is_stored, _ = look_up(
            context.store, "verification", inputs, VERSION, options.seed, options.repeats
        )
        groups[VERIFICATION_PREFIX + row] = group
        if not is_stored:
            _run_experiment(context, f"{view.name}: {row}", group, members, configuration.matching, options)
        figures = context.store.attributes(group)["figures"]
        del figures["curves"]
        about: dict[str, Any] = {"modality": modality, "crop": crop, "masks": source, "configuration": name}
        about |= {"frames": len(members.order), "sessions": members.rule}
        rows[row] = about | figures | ({"sampled_from": sum(frames.values())} if sample.share < 1 else {})
    if sample.share == 1:
        frames = members.table["subject"].value_counts().to_dict()
    single_frame_subjects = sorted(subject for subject, count in frames.items() if count == 1)
    return Additions(
        {"verification": rows, "single_frame_subjects": single_frame_subjects}, groups, reductions
    )


def _row_name(options: Verification, modality: str, name: str, source: str | None, first: str | None) -> str:
    """Name one row of the results by modality, source of masks and configuration, as in "face/cho/paper".

    The source is left out if it is the `first` source, and so is the configuration `name` if it is the job's
    first.
    """
    parts = [modality] if source == first else [modality, str(source)]
    # A method may be called 'paper' too, and must not take that configuration's row.
    if name != next(iter(options.chosen)) or (source != first and source in options.chosen):
        parts.append(name)
    return "/".join(parts)


def _mask_sources(view: View, options: Verification, totals: Totals) -> list[str | None]:
    """Return the methods, or the reference, whose masks crop the faces. None stands for precropped frames."""
    if options.precropped:
        return [None]
    if options.masks:
        return list(options.masks)
    if totals.count("labelled"):
        return [REFERENCE]
    if not view.methods:
        raise UsageError(
            f"{view.name}: has no reference masks to crop by; name a method in verification.masks"
        )
    return [view.stand_in]


def _run_experiment(
    context: Context, label: str, group: str, members: Members, matching: Matching, options: Verification
) -> None:
    """Verify the sampled frames `options.repeats` times, and store the summary as `group`.

    Each repeat is a task with its own random split into gallery and probes. `label` begins the names of the
    progress bars.
    """
    shared = (context.store, members.parts, members.order, members.subjects, members.sessions, options.seed)
    calls = [(*shared, repeat, matching) for repeat in range(options.repeats)]
    repeats = context.pool.map(f"{label}: verifying", _run_repeat, calls)
    context.pool.map(f"{label}: summing up", _store_summary, [(context.store, group, repeats)])


@lru_cache(1)
def _read_features(url: str, parts: tuple[str, ...]) -> tuple[list[Features], "KnownPairs"]:
    """Read each frame's SIFT features from the groups `parts` of the store at `url`.

    Also returns a dict, at first empty, in which the experiment keeps the scores of the pairs that it has
    matched. A worker caches both for the next repeat.
    """
    features: list[Features] = []
    for arrays in map(Store(url).read_all, parts):
        ends = arrays["counts"].cumsum()[:-1]
        features += map(Features, *(np.split(arrays[name].copy(), ends) for name in Features._fields))
    return features, {}


def _run_repeat(
    store: Store,
    parts: tuple[str, ...],
    order: Positions,
    subjects: Positions,
    sessions: Positions,
    seed: int,
    repeat: int,
    matching: Matching,
) -> Any:
    from thermoseg.recognition import experiment  # late: the client imports this file, and needs no numba

    features, known = _read_features(store.url, parts)
    in_order = [features[at] for at in order]
    return experiment.run_repeat(in_order, subjects, seed, repeat, matching, sessions, known)


def _store_summary(store: Store, group: str, repeats: list[Any]) -> None:
    from thermoseg.recognition import experiment

    store.write(group, attributes={"figures": experiment.summarise(repeats)})
