"""Give each method its model: pinned, stored by an earlier run, or fitted now."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from thermoseg.job.methods import Variant, window_for
from thermoseg.job.options import REFERENCE
from thermoseg.segmentation import PRETRAINED, get_method
from thermoseg.segmentation.method import SCENE_VERSION
from thermoseg.stages.context import Context, derived
from thermoseg.stages.split import training_frames
from thermoseg.stages.tasks.fit import finalise, save_model, summarise
from thermoseg.stages.tasks.segment import Fitted
from thermoseg.stages.view import View
from thermoseg.store.keys import key_of
from thermoseg.store.runs import MethodRecord

PINNED = "pinned"


def fit(context: Context, view: View, variants: dict[str, Variant]) -> dict[str, Fitted]:
    """Fit what needs it, and enter every variant in the dataset's record."""
    chosen, labelled = training_frames(view.catalogue)
    positions, masks = view.where(chosen), [REFERENCE] if labelled else []
    examples = view.content_key(positions, masks), labelled or get_method(PRETRAINED).version
    notes = {
        name: derived("fit", _identity(variant), examples)
        for name, variant in variants.items()
        if (trainer := variant.method.trainer)
        and variant.pinned is None
        and len(positions)  # if not, no frame holds a face, and no method is called
        and (labelled or not trainer.optional)
    }

    passes: dict[Any, dict[str, str]] = defaultdict(dict)  # methods that summarise alike share one pass
    for name, note in notes.items():
        found, trainer = context.store.find(note), variants[name].method.trainer
        if trainer and not (found and context.store.find(found["model"])):
            passes[trainer.summarise, trainer.merge][name] = note
    for (summariser, merge), members in passes.items():
        calls = [(context.store, summariser, view.picks(part, masks)) for part in view.by_block(positions)]
        to_fit = {note: variants[name] for name, note in members.items()}
        label = f"{view.name}: fitting {', '.join(members)}"
        context.pool.reduce(label, summarise, calls, merge, finalise, context.store, to_fit, len(positions))

    fitted = {}
    for name, variant in variants.items():
        model = fitted_to = None
        if variant.pinned is not None:
            model, fitted_to = save_model(context.store, variant.pinned.arrays), PINNED
        elif name in notes:
            model, fitted_to = (
                context.store.attributes(notes[name])["model"],
                REFERENCE if labelled else PRETRAINED,
            )
        window = window_for(variant.pinned, view.settings.window, name)
        key = key_of(_identity(variant), model, SCENE_VERSION, window)
        fitted[name] = Fitted(key, replace(variant, pinned=None), model, window)
        view.record.methods[name] = MethodRecord(
            key=key,
            scores="",
            base=variant.method.name if variant.built_in else None,
            params=variant.params.model_dump(mode="json"),
            model=model,
            window=window,
            fitted_to=fitted_to,
            fit=notes.get(name),
        )
    return fitted


def _identity(variant: Variant) -> str:
    name = variant.built_in and variant.method.name
    return key_of(name, variant.method.version, variant.params.model_dump_json())
