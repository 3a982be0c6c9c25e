"""Give each method its model: pinned, stored by an earlier run, or fitted now."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thermoseg.cluster.tasks import reporter
from thermoseg.job.methods import Variant, window_for
from thermoseg.job.options import REFERENCE
from thermoseg.segmentation import PRETRAINED, get_method
from thermoseg.segmentation.apply import Input, apply_method
from thermoseg.segmentation.method import FIT_ERROR, SCENE_VERSION, Arrays, Frame, Mask, Window
from thermoseg.segmentation.scaling import to_grey
from thermoseg.stages.context import Context, derived
from thermoseg.stages.picks import Picks
from thermoseg.stages.reduction import Part, Reduction, reduce_shards
from thermoseg.stages.view import View
from thermoseg.store.groups import Kind, Store
from thermoseg.store.keys import key_of, key_of_arrays
from thermoseg.store.runs import MethodRecord
from thermoseg.store.tables import joined, table_of

PINNED = "pinned"
TEACHING_FRAMES = 256  # on which `pretrained` stands in for missing labels
EXAMPLE = {"frame_key": "", "row": 0, "labelled": 0, "scored": False}


class Fitted(NamedTuple):
    """A variant with its model: all that decides a frame's mask."""

    key: str
    variant: Variant
    model: str | None
    window: Window | None
    fitted_to: str | None
    note: str | None  # the group that describes the fitting

    def record(self) -> MethodRecord:
        return MethodRecord(
            key=self.key,
            base=self.variant.method.name if self.variant.built_in else None,
            params=self.variant.params.model_dump(mode="json"),
            model=self.model,
            window=self.window,
            fitted_to=self.fitted_to,
            fit=self.note,
        )


class Fit(NamedTuple):
    methods: dict[str, Fitted]
    reductions: dict[str, str]


def labelled_for_training(catalogue: pd.DataFrame) -> pd.Series:
    return (catalogue["split"] == "train") & (catalogue["reference"] != "")


def _examples(view: View) -> Part:
    """One row for all of a shard's `labelled` training frames. Without any, its frames of lowest hash."""
    catalogue = view.catalogue
    chosen = catalogue[labelled_for_training(catalogue)]
    if chosen.empty:
        faces = catalogue[~catalogue["no_face"]]
        table = faces[["frame_key", "scored"]].assign(row=faces.index, labelled=0)
        return Part(_best_examples([table[list(EXAMPLE)]]))
    keys = (chosen["frame_key"] + chosen["reference_key"]).tolist()
    return Part(table_of([{"frame_key": _sum_of(map(key_of, keys)), "labelled": len(keys)}], EXAMPLE))


def _best_examples(tables: list[pd.DataFrame]) -> pd.DataFrame:
    table = joined(tables)
    if table["labelled"].any():
        return table[table["labelled"] > 0]
    if not table["scored"].all():
        table = table[~table["scored"]]
    return table.drop_duplicates("frame_key").sort_values("frame_key")[:TEACHING_FRAMES]


def _sum_of(keys: Iterable[str]) -> str:
    """A key of keys that neither their order nor their shards affect."""
    return f"{sum(int(key, 16) for key in keys):x}"


EXAMPLES = Reduction("examples", version=1, chunk=_examples, combine=_best_examples)


def fit(context: Context, view: View, variants: dict[str, Variant]) -> Fit:
    trained = {name: each for name, each in variants.items() if each.method.trainer and each.pinned is None}
    notes: dict[str, str] = {}
    reductions, fitted_to = {}, None
    if trained:
        reductions[EXAMPLES.name], examples = reduce_shards(context, view, EXAMPLES)
        fitted_to = REFERENCE if examples["labelled"].any() else PRETRAINED
        if len(examples):  # if not, no frame holds a face, and no method is called
            notes = _fit_to(context, view, examples, trained)
    methods = {}
    for name, variant in variants.items():
        model = source = None
        if variant.pinned is not None:
            model, source = save_model(context.store, variant.pinned.arrays), PINNED
        elif name in notes:
            model, source = context.store.attributes(notes[name])["model"], fitted_to
        window = window_for(variant.pinned, view.settings.window, name)
        key = key_of(_identity(variant), model, SCENE_VERSION, window)
        methods[name] = Fitted(key, replace(variant, pinned=None), model, window, source, notes.get(name))
    return Fit(methods, reductions)


def _fit_to(
    context: Context, view: View, examples: pd.DataFrame, variants: dict[str, Variant]
) -> dict[str, str]:
    """Fit what the store lacks. Returns each fitted method's note, which names its model."""
    store, labelled = context.store, int(examples["labelled"].sum())
    teacher = None if labelled else get_method(PRETRAINED).version
    content = _sum_of(examples["frame_key"]), teacher, SCENE_VERSION, view.settings.window
    notes = {}
    passes: dict[Any, dict[str, str]] = defaultdict(dict)  # methods that summarise alike share one pass
    for name, variant in variants.items():
        if (trainer := variant.method.trainer) and (labelled or not trainer.optional):
            notes[name] = derived("fit", trainer.version or _identity(variant), content)
            if not _is_fitted(store, notes[name]):
                passes[trainer.summarise, trainer.merge, variant.method.input == "raw"][name] = notes[name]
                trainer.warn_of_sampling(name, labelled)
    for (summariser, merge, raw), members in passes.items():
        calls = [
            (view.of([view.filled[shard]]), summariser, merge, raw, None if labelled else rows.tolist())
            for shard, rows in examples.groupby("shard")["row"]
        ]
        to_fit = {note: variants[name] for name, note in members.items()}
        label = f"{view.name}: fitting {', '.join(members)}"
        context.pool.reduce(
            label, _summarise, calls, merge, _finalise, store, to_fit, labelled or len(examples)
        )
    return notes


def _is_fitted(store: Store, note: str) -> bool:
    """A fitting that failed is tried again, as a frame that failed is."""
    found = store.find(note)
    model = found and store.find(found["model"])
    return bool(model and FIT_ERROR not in model.get("variables", ()))


def _identity(variant: Variant) -> str:
    name = variant.built_in and variant.method.name
    return key_of(name, variant.method.version, variant.params.model_dump_json())


def teachers_mask(frame: Frame) -> Mask:
    """The mask that stands in for a missing label."""
    teacher = get_method(PRETRAINED)
    return apply_method(teacher, teacher.params(), None, [Input(frame, frame)])[0].result.mask


def _summarise(
    view: View,
    summariser: Callable[[Iterable[tuple[Frame, Mask]]], Arrays],
    merge: Callable[[Sequence[Arrays]], Arrays],
    raw: bool,
    rows: list[int] | None,
) -> Arrays:
    """Summarise these unlabelled rows of a shard, or else its labelled training frames, block by block."""

    def examples(picks: Picks) -> Iterable[tuple[Frame, Mask]]:
        for values, masks in picks.own_values(view.store, hide_void=True):
            grey = to_grey(values, picks.window)
            yield values if raw else grey, masks[REFERENCE] if masks else teachers_mask(grey)

    view = view.fresh()
    positions = view.where(labelled_for_training(view.catalogue)) if rows is None else np.array(rows)
    summaries: list[Arrays] = []
    for block in view.by_block(positions):
        picks = view.picks(block, [REFERENCE] if rows is None else [])
        summaries = [merge([*summaries, summariser(examples(picks))])]
    return summaries[0]


def _finalise(
    summaries: Sequence[Arrays], topic: str, store: Store, variants: dict[str, Variant], frames: int
) -> None:
    """Make and store the models. `variants` is keyed by the group in which each fitting is then described."""
    for note, variant in variants.items():
        trainer = variant.method.trainer
        assert trainer is not None
        summary = trainer.merge(summaries)
        model = save_model(store, trainer.finalise(summary, variant.params, reporter(topic)))
        facts: dict[str, Any] = {"model": model, "frames": frames}
        if summary.keys() >= {"face", "background"}:
            facts["histograms"] = {name: summary[name].tolist() for name in ("face", "background")}
        store.write(note, attributes=facts)


def save_model(store: Store, model: Arrays) -> str:
    group = Kind.MODEL.group(key_of_arrays(model))
    if store.find(group) is None:
        store.write(group, model)
    return group
