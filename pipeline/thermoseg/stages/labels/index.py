"""Find and read a job's labelme and COCO files, and store their drawings where tasks can get at them.

A drawing is all the outlines on one picture. The index lists each drawing with the keys by which it finds its
frame (see `sources/labels/matching.py`).
"""

import base64
import io
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from thermoseg.errors import ThermosegError, UnreadableError, UsageError
from thermoseg.job.options import Dataset
from thermoseg.sources import names
from thermoseg.sources.filesystems.location import Location, folder_and_name, lies_in
from thermoseg.sources.filesystems.trees import Entries
from thermoseg.sources.formats.registry import FRAME_SUFFIXES
from thermoseg.sources.labels.coco import CocoImage
from thermoseg.sources.labels.drafts import draft_tag
from thermoseg.sources.labels.labelme import Labelme
from thermoseg.sources.labels.matching import label_keys, picture_places
from thermoseg.sources.labels.reading import UNTOUCHED, Drawing, read_drawings, why_unused
from thermoseg.sources.listing.sorting import split_off_faulty
from thermoseg.stages.ingest.files import READ_AHEAD, content_key, describe_failure, open_each_file
from thermoseg.store.groups import Store
from thermoseg.store.keys import key_of
from thermoseg.store.schema import SKIPPED, Row
from thermoseg.store.tables import packed, read_table, rows_of, table_of

DRAWINGS_PER_TABLE = 1024  # so that a task reads few drawings that are not its own
KEYS = "keys"  # the name of the index's table of all keys that labels ask for
_LABELS = {"source": 0, "path": "", "content": ""}
_KEYS = {"label": 0, "key": ""}
NOTES = SKIPPED | {"source": 0, "passing": False}  # `passing`: a failure to try again


class LabelSource(NamedTuple):
    """One set of JSON files that may hold labels: those of a `labels` setting, or those in a dataset."""

    location: Location
    entries: Entries  # the JSON files
    datasets: list[str]  # the names of the datasets whose frames the files may label
    is_in_dataset: bool
    other_files: Entries  # of a `labels` setting, such as the pictures that were labelled


def source_from_setting(labels: str, datasets: list[str]) -> LabelSource:
    """Return the label files that a `labels` setting names: a folder, an archive or one file.

    `datasets` names the datasets that have this setting.
    """
    try:
        location, entries = _list_label_files(labels)
    except ThermosegError as error:
        raise UsageError(f"labels: {error}") from None
    except OSError as error:
        raise UsageError(f"labels: {Location(labels)}: cannot be read: {error.strerror or error}") from None
    json_files = {path: entries[path] for path in sorted(entries) if names.suffix(path) == "json"}
    others = {path: entries[path] for path in sorted(entries) if path not in json_files}
    return LabelSource(location, json_files, datasets, False, others)


def _list_label_files(url: str) -> tuple[Location, Entries]:
    """Return the location of a folder or an archive, and the size and stamp of each file in it.

    If `url` names one JSON file, the result is that file's folder, with that file alone.
    """
    folder, name = folder_and_name(url)
    if names.suffix(name) == "json":
        location = Location(folder)
        return location, {name: size_and_stamp(location, name)}
    if Path(url).is_dir() and not any(Path(url).iterdir()):
        return Location(url), {}
    entries, _ = split_off_faulty(Location(url).entries())
    return Location(url), entries


def size_and_stamp(location: Location, path: str) -> tuple[int, str]:
    """Return the size of a file that no listing has described, and a hash of its content as its stamp."""
    with location.open(path) as stream:
        stamp = content_key(stream, {"path": path})
        return stream.seek(0, io.SEEK_END), stamp


def source_in_dataset(name: str, dataset: Dataset, left_out: Iterable[str]) -> LabelSource:
    """Return the JSON files within a dataset that may be COCO files.

    `left_out` has the dataset's paths that are neither frames nor masks.
    """
    location, is_excluded = Location(dataset.path), names.matcher(dataset.exclude)
    paths = sorted(
        path
        for path in left_out
        if names.suffix(path) == "json" and not is_excluded(path) and not is_in_labels_setting(dataset, path)
    )

    def entry_if_readable(path: str) -> tuple[int, str] | None:
        with suppress(OSError):  # it is absent or a broken link, as the listing says
            return size_and_stamp(location, path)
        return None

    with ThreadPoolExecutor(READ_AHEAD) as threads:
        found = zip(paths, threads.map(entry_if_readable, paths), strict=True)
        return LabelSource(location, {path: entry for path, entry in found if entry}, [name], True, {})


def is_in_labels_setting(dataset: Dataset, path: str) -> bool:
    """Whether a file of a dataset also lies within what the dataset's `labels` setting names."""
    return dataset.labels is not None and lies_in(f"{dataset.path}/{path}", dataset.labels)


class LabelIndex(NamedTuple):
    """The client's tables of a job's labels, and of the keys by which each label finds its frame.

    The drawings themselves stay in the store.
    """

    group: str  # in the store, where tasks find the keys and the drawings
    labels: pd.DataFrame  # a label's number is its row
    keys: pd.DataFrame  # the keys that each label asks for, the surest first
    notes: pd.DataFrame  # on the files and pictures that hold no label


def write_index(store: Store, group: str, sources: Sequence[LabelSource]) -> LabelIndex:
    """Read every label of the sources, store the keys and drawings in `group`, and return the index."""
    labels, keys, notes, drawings = list[Row](), list[Row](), list[Row](), list[Row]()
    for number, source in enumerate(sources):
        drafts, labels_before = 0, len(labels)
        labels_url = "" if source.is_in_dataset else source.location.url
        pictures = {names.without_role(path): path for path in source.other_files}
        for file, drawing in _read_source(source, number, notes):
            path = file if isinstance(drawing, Labelme) else f"{file}: {drawing.name}"
            if (reason := why_unused(drawing)) == UNTOUCHED:
                drafts += 1
            elif reason:
                notes.append({"source": number, "path": path, "reason": reason})
            else:
                asked = label_keys(drawing, file, labels_url, _picture_key(source, pictures, file, drawing))
                keys += [{"label": len(labels), "key": hashed_key(key)} for key in asked]
                text = _without_names(drawing).model_dump_json(by_alias=True)
                labels.append({"source": number, "path": path, "content": key_of(text)})
                drawings.append({"is_coco": isinstance(drawing, CocoImage), "text": text})
        if drafts:
            reason = f"drafts that nobody has corrected or ticked: {drafts:,}"
            notes.append({"source": number, "path": source.location.name, "reason": reason})
        if not source.is_in_dataset and not drafts and len(labels) == labels_before:
            _refuse_other_formats(source, [note for note in notes if note["source"] == number])
        if not source.entries:
            notes.append({"source": number, "path": source.location.name, "reason": "holds no JSON file"})
    index = LabelIndex(group, table_of(labels, _LABELS), table_of(keys, _KEYS), table_of(notes, NOTES))
    pages = {
        f"page{start // DRAWINGS_PER_TABLE}": packed(
            table_of(drawings[start : start + DRAWINGS_PER_TABLE], {"is_coco": False, "text": ""})
        )
        for start in range(0, len(drawings), DRAWINGS_PER_TABLE)
    }
    store.write(group, {KEYS: packed(index.keys[["key"]].drop_duplicates()), **pages})
    return index


def hashed_key(key: str) -> str:
    """Return a key by which labels find frames, as the index stores it: its first character and a hash.

    A key may hold a path, and so a forgotten person's name. It is hashed because a killed run leaves the
    index in the store.
    """
    return key[0] + key_of(key)


def _without_names(drawing: Drawing) -> Drawing:
    """Return a drawing without any text that could name a person.

    Of the picture's name, only two parts are kept, since they affect the mask. One is the suffix. The other
    is the `_ts` tag in a draft's name, which says what frame the draft was made for.
    """
    tag, suffix = draft_tag(drawing), names.suffix(drawing.name)
    name = f"_ts{tag.frame}{tag.corners}" if tag else ""
    if suffix in FRAME_SUFFIXES:
        name += f".{suffix}"
    about: Row = {"thermoseg": {}} if isinstance(drawing, Labelme) else {"extra": None}
    return drawing.model_copy(update={"name": name} | about)


def _refuse_other_formats(source: LabelSource, notes: list[Row]) -> None:
    """Raise a `UsageError` that asks for labelme or COCO files, when a `labels` setting gave no label.

    Nothing is raised if the setting names no files, or if the source's `notes` report a fault already.
    """
    if (source.entries or source.other_files) and not any(note.get("fault") for note in notes):
        cause = f"its first JSON file: {notes[0]['reason']}" if notes else "it holds no JSON file"
        raise UsageError(
            f"labels: {source.location}: no label was read ({cause}); save outlines as labelme or COCO files"
        )


def _picture_key(source: LabelSource, pictures: dict[str, str], file: str, drawing: Drawing) -> str:
    """Return the content key of the picture that came with a label, or "" if none came.

    `pictures` has the paths of the source's files other than JSON. Each is listed under its path without
    folders such as images/. The result is also "" for a draft, whose name identifies its frame.
    """
    if draft_tag(drawing):
        return ""
    with suppress(OSError, ValueError):  # the label then goes by its path alone
        if isinstance(drawing, Labelme) and drawing.embedded_picture:
            return content_key(io.BytesIO(base64.b64decode(drawing.embedded_picture)), {"path": drawing.name})
        for place in picture_places(drawing, file):
            if path := pictures.get(names.without_role(place)):
                return size_and_stamp(source.location, path)[1]
    return ""


def _read_source(source: LabelSource, number: int, notes: list[Row]) -> Iterator[tuple[str, Drawing]]:
    """Yield each drawing with its file's path. Add a row to `notes` for each file that gives no drawing.

    Such a row names the source by its `number`.
    """
    files = [{"path": path, "size": size} for path, (size, _) in source.entries.items()]
    for file, opened in open_each_file(source.location, files):
        note = {"source": number, "path": file["path"]}
        try:
            with opened as stream:
                drawings = read_drawings(stream.read())
        except (UnreadableError, OSError) as error:
            notes.append(note | describe_failure(error))
            continue
        if source.is_in_dataset and isinstance(drawings[0], Labelme):
            notes.append(note | {"reason": "labelme's, but no frame's mask; give its folder as `labels`"})
        else:
            yield from ((file["path"], drawing) for drawing in drawings)


def stored_drawings(store: Store, group: str, labels: Iterable[int]) -> dict[int, Drawing]:
    """Return the drawings of some labels, by label number, from the group that `write_index` wrote."""
    drawings: dict[int, Drawing] = {}
    loaded_page, rows = -1, list[Row]()
    for label in sorted(labels):
        page, row = divmod(label, DRAWINGS_PER_TABLE)
        if page != loaded_page:
            loaded_page, rows = page, rows_of(read_table(store, group, name=f"page{page}"))
        drawings[label] = (CocoImage if rows[row]["is_coco"] else Labelme).model_validate_json(
            rows[row]["text"]
        )
    return drawings
