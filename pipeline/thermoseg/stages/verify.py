"""The SIFT verification experiment, for each source of masks, modality and configuration."""

from functools import partial
from itertools import product
from typing import Any

import pandas as pd

from thermoseg.cluster.pool import Arguments
from thermoseg.errors import UsageError
from thermoseg.job.options import REFERENCE, Verification
from thermoseg.recognition.options import Configuration, Modality
from thermoseg.recognition.sift import VERSION
from thermoseg.stages.context import Context, derived
from thermoseg.stages.recognise import order_within
from thermoseg.stages.tasks import verify as tasks
from thermoseg.stages.view import Positions, View
from thermoseg.store.keys import key_of_array

PREFIX = "verification/"  # of each row's name among the dataset's derived groups


def verify(context: Context, view: View, options: Verification) -> dict[str, Any]:
    """The figures by row. The first masks and configuration give the rows that a modality alone names."""
    catalogue = view.catalogue
    sources = _sources(view, options)
    chosen = (catalogue["subject"] != "") & ((catalogue["reference"] != "") | (REFERENCE not in sources))
    chosen &= ~catalogue["frame_key"].where(chosen).duplicated()  # a frame would match its own copy
    frames = catalogue.loc[chosen, "subject"].value_counts()
    if (frames > 1).sum() < 2:
        return {
            "verification_skipped": "it needs two subjects with two frames each"
            + " and masks" * (REFERENCE in sources)
        }

    modalities: tuple[Modality, ...] = ("precropped",) if options.precropped else ("head", "face")
    rows, positions = {}, view.where(chosen)
    for source, (name, configuration), modality in product(sources, options.chosen.items(), modalities):
        further = source != sources[0]
        # A method may be called 'paper' too, and must not take that configuration's row.
        named = name != next(iter(options.chosen)) or (further and source in options.chosen)
        row = "/".join([modality, *[str(source)] * further, *[name] * named])
        masks = [source] if source else []
        note = _experiment(
            context, view, f"{view.name}: {row}", positions, masks, modality, configuration, options
        )
        view.record.derived[PREFIX + row] = note
        figures = context.store.attributes(note)["figures"]
        del figures["curves"]
        rows[row] = {
            "modality": modality,
            "masks": source,
            "configuration": name,
            "frames": len(positions),
        } | figures
    return {"verification": rows, "single_frame_subjects": sorted(frames.index[frames == 1])}


def _sources(view: View, options: Verification) -> list[str | None]:
    if options.precropped:
        return [None]
    if options.masks:
        return list(options.masks)
    if (view.catalogue["reference"] != "").any():
        return [REFERENCE]
    if not view.methods:
        raise UsageError(
            f"{view.name}: has no reference masks to crop by; name a method in verification.masks"
        )
    return [view.stand_in]


def _experiment(
    context: Context,
    view: View,
    label: str,
    positions: Positions,
    masks: list[str],
    modality: Modality,
    configuration: Configuration,
    options: Verification,
) -> str:
    subjects = pd.factorize(view.catalogue["subject"].iloc[positions])[0]
    describing = (modality, configuration.sift.model_dump_json(), VERSION)
    protocol = (
        key_of_array(subjects),
        configuration.matching.model_dump_json(),
        options.seed,
        options.repeats,
    )
    note = derived("verification", view.content_key(positions, masks), describing, protocol)
    if context.store.find(note) is not None:
        return note

    def crops(block: Positions) -> Arguments:
        return view.picks(block, masks, largest_face=True), modality, configuration.sift

    blocks = view.by_block(positions)
    parts = tuple(derived("features", view.content_key(block, masks), describing) for block in blocks)
    calls = {part: partial(crops, block) for part, block in zip(parts, blocks, strict=True)}
    context.derive(f"{label}: describing", tasks.describe_crops, calls)
    shared = (context.store, parts, order_within(blocks, positions), subjects, options.seed)
    repeats = [(*shared, repeat, configuration.matching) for repeat in range(options.repeats)]
    done = dict(context.pool.map(f"{label}: verifying", tasks.run_repeat, repeats))
    context.pool.call(
        f"{label}: summing up", tasks.summarise, context.store, note, parts, [done[n] for n in sorted(done)]
    )
    return note
