"""Find the masks and scores that the store lacks, have them computed, and table them for each method."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from thermoseg.cluster.pool import Arguments
from thermoseg.errors import ThermosegError
from thermoseg.job.methods import External, Variant
from thermoseg.sources.listing import match_masks
from thermoseg.sources.location import Location
from thermoseg.stages.context import Context
from thermoseg.stages.export import export_names
from thermoseg.stages.fit import fit
from thermoseg.stages.mask_files import ingest_masks
from thermoseg.stages.tasks.segment import Errors, Fitted, Wanted, Work, segment_block
from thermoseg.stages.view import Positions, View
from thermoseg.store.groups import Kind
from thermoseg.store.keys import key_of
from thermoseg.store.ledger import Ledger
from thermoseg.store.runs import MethodRecord
from thermoseg.store.schema import FACES, LEDGER_KEYS, MEASURED
from thermoseg.store.tables import lookup, write_table

MASK = ["frame_key", "method_key"]
SCORE = LEDGER_KEYS["measured"]
OF_THE_MASK = ["result", "result_row", "area", "seconds", "confidence", *FACES]


def segment(context: Context, view: View, methods: dict[str, Variant | External]) -> dict[str, Fitted]:
    fitted = fit(context, view, {name: how for name, how in methods.items() if isinstance(how, Variant)})
    frames = view.catalogue[list(Wanted._fields)].copy()
    frames.loc[~view.catalogue["scored"], ["reference_key", "reference"]] = ""

    plans, memos = {}, {}
    for name, how in methods.items():
        if isinstance(how, External):
            view.record.methods[name] = MethodRecord(key="", scores="")
            plans[name] = _plan(context, _external(context, view, name, how, frames))
            continue
        # A removal may have moved the masks that an older table points to.
        memos[name] = key_of(view.record.catalogue, fitted[name].key, len(context.removals))
        if context.store.find(group := Kind.SCORES.group(memos[name])):
            view.record.methods[name].scores = group
        else:
            plans[name] = _plan(
                context, frames[["frame_key", "reference_key"]].assign(method_key=fitted[name].key)
            )

    errors = _run(context, view, frames, plans, fitted) if plans else {}
    for name in list(plans):
        plan, record = plans.pop(name), view.record.methods[name]
        scores = _scores(context, view, plan, errors)
        failed = scores["error"] != ""
        record.computed = int((plan["compute"] & ~failed).sum())
        # A table with failures gets no name to be found by, so the next run tries those frames again.
        record.scores = write_table(
            context.store, Kind.SCORES, scores, None if failed.any() else memos.get(name)
        )
    view.record.methods = {name: view.record.methods[name] for name in context.job.method_names}
    return fitted


def _external(context: Context, view: View, name: str, how: External, frames: pd.DataFrame) -> pd.DataFrame:
    catalogue = view.catalogue
    files = pd.DataFrame({"mask": "", "mask_size": 0, "mask_stamp": ""}, frames.index)
    location = Location(how.folders.get(view.name, view.settings.path))
    if view.name in how.folders:
        # Frames that share a file or a stem are told apart as `export` names them.
        own = pd.Series(export_names(catalogue), dtype=str)
        plain = own.str.removesuffix(".png") == catalogue["path"].str.replace(r"\.[^./]*$", "", regex=True)
        files = match_masks(location, catalogue["path"].where(plain, own).tolist())
        if (files["mask"] == "").all():
            raise ThermosegError(f"{location}: no mask is named like a frame, such as {own[0]}")
    # The labels are the references' alone.
    settings = view.settings.model_copy(update={"face_labels": None, "void_labels": None})
    label = f"{view.name}: reading {name}"
    masks = ingest_masks(context, label, location, settings, catalogue.assign(**files, count=1))
    return frames[["frame_key", "reference_key"]].assign(
        method_key=masks["reference_key"],
        result=masks["reference"],
        result_row=masks["reference_row"],
        area=masks["reference_area"],
        seconds=np.nan,
        confidence=np.nan,
        **FACES,
        mask_file_key=masks["mask_file_key"],
        error=(files["mask"] + ": " + masks["reason"]).where(masks["reason"] != "", ""),
        missing=files["mask"] == "",
    )


def _measured(context: Context, plan: pd.DataFrame) -> pd.DataFrame:
    measured = context.segmented.tables["measured"]
    return measured[measured["method_key"].isin(plan["method_key"].unique())]


def _with_masks(plan: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    if "mask_file_key" in plan:
        return plan
    return lookup(plan, measured, MASK, {name: MEASURED[name] for name in (*MASK, *OF_THE_MASK)})


def _plan(context: Context, plan: pd.DataFrame) -> pd.DataFrame:
    """Mark the frames to `compute`, and those to `rescore` from a stored mask."""
    measured = _measured(context, plan)
    plan = _with_masks(plan, measured)
    scored = lookup(plan[SCORE], measured, SCORE, {name: MEASURED[name] for name in SCORE})["known"]
    stored = plan["result"] != ""
    rescore = stored & ~scored & (plan["reference_key"] != "")
    return plan.assign(compute=~stored & ("mask_file_key" not in plan), rescore=rescore)


def _run(
    context: Context,
    view: View,
    frames: pd.DataFrame,
    plans: dict[str, pd.DataFrame],
    fitted: dict[str, Fitted],
) -> Errors:
    compute = {name: plan["compute"].to_numpy() for name, plan in plans.items()}
    rescore = {name: plan["rescore"].to_numpy() for name, plan in plans.items()}
    blocks = view.by_block(np.flatnonzero(np.any([*compute.values(), *rescore.values()], axis=0)))
    columns = [frames[name].to_numpy() for name in Wanted._fields] if blocks else []

    def work(name: str, positions: Positions) -> Work:
        again = np.flatnonzero(rescore[name][positions])
        facts = (
            plans[name].loc[positions[again], ["method_key", *OF_THE_MASK]].to_dict("records")
            if len(again)
            else []
        )
        new = np.flatnonzero(compute[name][positions]).tolist()
        return Work(fitted.get(name), new, list(zip(again.tolist(), facts, strict=True)))

    def calls(ledger: Ledger) -> Iterator[Arguments]:
        for positions in blocks:
            wanted = list(map(Wanted, *(column[positions].tolist() for column in columns)))
            block = view.catalogue["block"].iat[positions[0]]
            yield ledger, block, view.settings.window, wanted, [work(name, positions) for name in plans]

    known, label = context.segmented, f"{view.name}: segmenting"
    outcomes = list(context.pool.map(label, segment_block, calls(known.next_ledger()), len(blocks)))
    known.absorb(part for part, _ in outcomes)
    return {key: message for _, errors in outcomes for key, message in errors.items()}


def _scores(context: Context, view: View, plan: pd.DataFrame, errors: Errors) -> pd.DataFrame:
    """A mask that failed or is missing scores as an empty one: leaving hard frames out must not pay."""
    measured = _measured(context, plan)
    table = _with_masks(plan, measured)
    table = lookup(
        table, measured, SCORE, {name: MEASURED[name] for name in (*SCORE, "tp", "in_void", "hd95")}
    )
    scored, absent = view.catalogue["scored"], table["result"] == ""
    if "mask_file_key" not in table:
        table = table.assign(mask_file_key="", error="", missing=False)
        failed = table.loc[absent, ["method_key", "frame_key"]].itertuples(index=False, name=None)
        table.loc[absent, "error"] = pd.array([errors[key] for key in failed], str)
    table = table.assign(
        method_key=table["method_key"].mask(absent, ""),
        fp=(table["area"] - table["tp"] - table["in_void"]) * scored,
        fn=(view.catalogue["reference_area"] - table["tp"]) * scored,
    )
    counts = ["tp", "fp", "fn", "in_void"]
    return table[["method_key", *OF_THE_MASK, *counts, "hd95", "error", "missing", "mask_file_key"]]
