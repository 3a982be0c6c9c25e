"""Summarise training frames block by block, and turn the merged summary into models."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from thermoseg.cluster.tasks import reporter
from thermoseg.job.methods import Variant
from thermoseg.job.options import REFERENCE
from thermoseg.segmentation import PRETRAINED, get_method
from thermoseg.segmentation.method import Arrays, Frame, Mask
from thermoseg.stages.tasks.picks import Picks
from thermoseg.store.groups import Kind, Store
from thermoseg.store.keys import key_of_arrays


def summarise(
    store: Store, summariser: Callable[[Iterable[tuple[Frame, Mask]]], Arrays], picks: Picks
) -> Arrays:
    teacher = get_method(PRETRAINED)
    params = teacher.params()
    return summariser(
        (frame, masks[REFERENCE] if masks else teacher.segment(frame, params, None, None).mask)
        for frame, masks in picks.load(store, hide_void=True)
    )


def finalise(
    summaries: Sequence[Arrays], topic: str, store: Store, variants: dict[str, Variant], frames: int
) -> None:
    """Store each variant's model, and then the note that `variants` names for it."""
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
