"""After a removal, write the ledgers again from the runs that stay."""

from collections.abc import Iterator

import pandas as pd

from thermoseg.stages.results import Results
from thermoseg.stages.view import View
from thermoseg.store.groups import Kind, Store
from thermoseg.store.keys import KEY_LENGTH
from thermoseg.store.runs import Run
from thermoseg.store.schema import LEDGER_KEYS, LEDGERS, POINTERS
from thermoseg.store.tables import Known, typed

ROWS_PER_PART = 20_000
AS_MASK_FILE = {
    "method_key": "reference_key",
    "result": "reference",
    "result_row": "reference_row",
    "area": "reference_area",
}


def rewrite_ledgers(store: Store, runs: list[Run], present: set[str]) -> list[str]:
    """Returns the parts that the new ones replace. `present` holds the groups that rows may point to."""
    replaced = store.groups(Kind.LEDGER)
    known = {name: Known(store, name) for name in LEDGERS}
    schemas = {table: schema for tables in LEDGERS.values() for table, schema in tables.items()}
    tables = _refusals(known["ingest"].tables) | {"measured": known["segment"].tables["measured"][:0]}
    for run in reversed(runs):
        for view in Results(store, run).views.values():
            for name, rows in _facts(view):
                rows = typed(rows, schemas[name])[list(schemas[name])]
                for pointer in POINTERS.keys() & set(rows):
                    rows = rows[rows[pointer].isin(present)]
                tables[name] = pd.concat([tables[name], rows]).drop_duplicates(LEDGER_KEYS[name])
    for name, names in LEDGERS.items():
        ledger = known[name].next_ledger()
        for table in names:
            for start in range(0, len(tables[table]), ROWS_PER_PART):
                ledger.append({table: tables[table][start : start + ROWS_PER_PART].to_dict("records")})
    return replaced


def _refusals(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """What is known of files that gave no frame or mask: no catalogue holds it."""
    tables = {name: table.drop_duplicates(LEDGER_KEYS[name]) for name, table in tables.items()}
    frames, masks = (tables[name][tables[name]["reason"] != ""] for name in ("frames", "mask_files"))
    headers, files = tables["headers"], tables["files"]
    headers = headers[(headers["reason"] != "") | headers["reading_key"].isin(frames["reading_key"])]
    files = files[files["content_key"].isin(headers["reading_key"].str[:KEY_LENGTH])]
    return {"files": files, "headers": headers, "frames": frames, "mask_files": masks}


def _facts(view: View) -> Iterator[tuple[str, pd.DataFrame]]:
    catalogue = view.catalogue
    yield from ((name, catalogue) for name in ("files", "headers", "frames", "mask_files"))
    for method in view.methods:
        scores = view.scores(method).assign(frame_key=catalogue["frame_key"])
        yield "mask_files", scores[scores["mask_file_key"] != ""].rename(columns=AS_MASK_FILE)
        yield (
            "measured",
            scores.assign(reference_key=catalogue["reference_key"].where(catalogue["scored"], "")),
        )
