"""Reading manifests, which are CSV files that describe a dataset's frames, and train or test lists.

Both come from spreadsheets and from people, so many spellings of headings, values and paths are accepted.
"""

import csv
import io
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice
from operator import itemgetter
from typing import BinaryIO, NamedTuple

from thermoseg.errors import UsageError
from thermoseg.sources import names
from thermoseg.sources.formats.registry import FRAME_SUFFIXES

FrameFields = dict[str, str]  # by column of the listing, such as {"subject": "ada", "tag_pose": "left"}
ManifestLine = tuple[int, list[str]]  # a line's number, and its cells

_COLUMN_BY_HEADING = {
    **dict.fromkeys(("image", "images"), "image"),
    **dict.fromkeys(("mask", "masks"), "mask"),
    **dict.fromkeys(("subject", "subjects", "subject_id", "subject id"), "subject"),
    **dict.fromkeys(("artifacts", "artifact", "artefacts", "artefact"), "artifacts"),
    "split": "split",
}
_ALLOWED_WORDS = {
    "split": {"train": "train", "training": "train", "test": "test", "testing": "test"},
    "artifacts": dict.fromkeys(("yes", "y", "true", "1", "1.0"), "yes")
    | dict.fromkeys(("no", "n", "false", "0", "0.0"), "no"),
}


def column_name(heading: str) -> str:
    """Return the listing's column for a manifest's heading, or for the name of a group in `pattern`.

    `Subject ID` gives `subject`. A heading without a meaning of its own is a tag: `Pose` gives `tag_pose`.
    """
    heading = heading.lower()
    return _COLUMN_BY_HEADING.get(heading, f"tag_{heading}")


def cell_value(column: str, text: str, where: str) -> str:
    """Return a cell's text in the listing's spelling, such as `yes` for `TRUE`. `where` is for messages."""
    if text.upper() in ("NA", "N/A", "#N/A") and column in ("mask", *_ALLOWED_WORDS):  # R's empty cell
        return ""
    if not text or column not in _ALLOWED_WORDS:
        return text
    if text.lower() not in (words := _ALLOWED_WORDS[column]):
        choices = " or ".join(dict.fromkeys(words.values()))
        raise UsageError(f"{where}: {column} is '{text}', but must be {choices}")
    return words[text.lower()]


class PathResolver:
    """Finds the file that a person means by a path in a manifest, a list or a setting."""

    def __init__(self, paths: Collection[str], root: str) -> None:
        self._paths, self._root = paths, root.replace("\\", "/")

    def tidy(self, written: str) -> str:
        """Return a written path with forward slashes, and without the dataset's own path or needless steps.

        For example, ./ada/../bob/1.png gives bob/1.png. A path outside the dataset stays outside.
        """
        return posixpath.normpath(written.replace("\\", "/").removeprefix(f"{self._root}/"))

    def find(self, written: str, folder: str) -> str | None:
        """Return the dataset's path of the file that somebody wrote as `written`.

        The path is tried as it is, then in any letter case, and then below `folder`. The result is None if no
        file fits, or if several do.
        """
        if written in self._paths:
            return written
        if (path := self.tidy(written)) in self._paths:
            return path
        found = self._folded.get(names.fold(path)) or self._folded.get(names.fold(f"{folder}/{path}"), [])
        return found[0] if len(found) == 1 else None

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        return names.paths_by_key((names.fold(path), path) for path in self._paths)


@contextmanager
def _requiring_utf8(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise UsageError(f"{name}: is not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8')") from None


def _decode_text(data: bytes, name: str) -> str:
    with _requiring_utf8(name):
        return data.decode("utf-8-sig")


def _parse_lines(lines: Iterable[str], delimiter: str, name: str) -> Iterator[ManifestLine]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(
            f"{name}, line {line}: a quotation mark is misplaced or not closed ({error})"
        ) from None


def _find_header(lines: Iterator[str], name: str) -> tuple[Iterable[str], str]:
    """Find a manifest's header. Return the lines, with any above the header blanked, and the delimiter."""
    first = list(islice(lines, 50))
    for number, line in enumerate(first):
        for delimiter in ",;\t|":
            if any(column_name(cell.strip().strip('"').strip()) == "image" for cell in line.split(delimiter)):
                return chain(["\n"] * number, first[number:], lines), delimiter
    raise UsageError(f"{name}: has no 'image' column; it begins {''.join(first).strip()[:60]!r}")


class ManifestHeader(NamedTuple):
    """What the header of one manifest says about its columns."""

    name: str  # of the manifest, for messages
    columns: dict[int, str]  # by a cell's position in a line: the listing's column
    width: int  # the number of headings

    def rows(self, records: Iterable[ManifestLine]) -> list[tuple[int, FrameFields]]:
        """Check the manifest's lines, and return each line's number and its fields by column."""
        rows = []
        for line, cells in records:
            where = f"{self.name}, line {line}"
            if any(cells[self.width :]):
                raise UsageError(
                    f"{where}: has more cells than the header; quote any text that holds a separator"
                )
            row = {column: cell_value(column, cells[place], where) for place, column in self.columns.items()}
            if not row["image"]:
                raise UsageError(f"{where}: names no image")
            rows.append((line, row))
        return rows


@contextmanager
def stream_manifest(file: BinaryIO, name: str) -> Iterator[tuple[ManifestHeader, Iterator[ManifestLine]]]:
    """Give a manifest's header, and its lines without comments, each padded to the header's width."""
    with _requiring_utf8(name), io.TextIOWrapper(file, "utf-8-sig", newline="") as text:
        records = (record for record in _parse_lines(*_find_header(text, name), name) if any(record[1]))
        _, headings = next(records)
        while not headings[-1]:
            headings.pop()
        columns = {place: column_name(heading) for place, heading in enumerate(headings) if heading}
        for place, column in columns.items():
            if list(columns.values()).count(column) > 1:
                raise UsageError(f"{name}: has two '{headings[place]}' columns")
        width = len(headings)

        def is_row(cells: list[str]) -> bool:
            is_comment = cells[0].startswith("#") and names.suffix(cells[0]) not in FRAME_SUFFIXES
            return not is_comment and cells[:width] != headings  # joined manifests repeat their header

        filled = ((line, cells + [""] * (width - len(cells))) for line, cells in records if is_row(cells))
        yield ManifestHeader(name, columns, width), filled


def read_manifest(data: bytes, name: str) -> tuple[list[str], list[tuple[int, FrameFields]]]:
    """Parse a whole manifest. Return its columns, and each row with its line number."""
    with stream_manifest(io.BytesIO(data), name) as (header, records):
        rows = header.rows(records)
    if not rows:
        raise UsageError(f"{name}: lists no frames")
    check_subjects({row.get("subject", ""): line for line, row in reversed(rows)}, name)
    return list(header.columns.values()), rows


def check_subjects(first_lines: dict[str, int], name: str) -> None:
    """Refuse subjects that differ only in letter case or hold control characters, since those are slips.

    `first_lines` gives the line on which each subject first appears.
    """
    spellings: dict[str, str] = {}
    for subject, line in sorted(first_lines.items(), key=itemgetter(1)):
        if re.search(r"[\x00-\x1f]", subject):
            raise UsageError(
                f"{name}, line {line}: the subject holds a line break or another control character"
            )
        if (other := spellings.setdefault(names.fold(subject), subject)) != subject:
            raise UsageError(f"{name}, line {line}: subject '{subject}' is also spelt '{other}'; keep to one")


def read_list(
    data: bytes, name: str, frames: Collection[str], left_out: Collection[str], root: str
) -> tuple[set[str], list[str]]:
    """Parse a train or test list. Return the `frames` that the list names, and the entries that name nothing.

    An entry that names a file in `left_out`, such as an excluded frame, is in neither result. `name` is the
    list's, for messages, and `root` is the dataset's path or URL.
    """
    spellings: list[Callable[[str], str]] = [
        names.without_role,
        lambda path: names.fold(names.without_role(path)),
        names.stem_key,
        lambda path: names.fold(path.rpartition("/")[2]),
        lambda path: names.stem_key(path.rpartition("/")[2]),
    ]
    indexes = [names.paths_by_key((spell(path), path) for path in frames) for spell in spellings]
    left_out_keys = {spell(path) for path in left_out for spell in spellings}
    resolver = PathResolver(frames, root)
    listed, absent = set(), []
    for line, written in enumerate(_decode_text(data, name).splitlines(), 1):
        entry = written.strip().rstrip(",;\t").strip('"')
        if not entry or (entry.startswith("#") and entry not in frames) or column_name(entry) == "image":
            continue
        key = names.without_role(path := resolver.tidy(entry))
        matches = (index.get(names.fold(key) if rank else key) for rank, index in enumerate(indexes))
        found = [path] if path in frames else next(filter(None, matches), [])
        if len(found) > 1:
            raise UsageError(
                f"{name}, line {line}: '{entry}' could be {found[0]} or {found[1]}; give its path"
            )
        listed.update(found)
        absent += [] if found or names.fold(key) in left_out_keys else [path]
    if not listed:
        example = f", such as '{absent[0]}'," if absent else ""
        raise UsageError(f"{name}: none of its lines{example} names a frame of the dataset")
    return listed, absent
