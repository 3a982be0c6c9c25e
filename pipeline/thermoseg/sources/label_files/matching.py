"""Which frame a label means, after tools have renamed and moved its picture.

A frame answers to several keys, and a label asks for several, the surest first. A key's first character
says what follows: `#` a draft's tag, `=` a whole path, `~` the end of a path, `?` the words of a name.
"""

import hashlib
import posixpath
import re
from collections.abc import Iterator
from urllib.parse import unquote

from thermoseg.sources import names
from thermoseg.sources.label_files.coco import CocoImage
from thermoseg.sources.label_files.drafts import FRAME_DIGITS, tag_of, title_of
from thermoseg.sources.label_files.labelme import Labelme
from thermoseg.sources.options import Crop

BY_CONTENT = "#"  # frames that share such a key are copies, so any of them will do
_ROBOFLOW = re.compile(r"(?:_(\w{3,4}))?\.rf\.\w+\.\w+$")  # 0001_png.rf.HASH.jpg
_LABEL_STUDIO = re.compile(r"^[0-9a-f]{8}(?:-|__)")  # HASH-0001.png
_TITLE_END = 24  # characters; tools change a name's beginning


def origin_of(content_key: str, number: int, crop: Crop | None) -> str:
    """Tells a draft's frame even after another `palette` or `polarity` has changed its values."""
    return hashlib.sha256(repr((content_key, number, crop and crop.model_dump())).encode()).hexdigest()[:16]


def content_keys(frame_key: str, origin: str) -> tuple[str, str]:
    return f"#{frame_key[:FRAME_DIGITS]}", f"#{origin}"


def name_keys(path: str, number: int, count: int, frame_key: str) -> Iterator[str]:
    yield f"#{frame_key[:FRAME_DIGITS]}{title_of(path, number, count)[-_TITLE_END:]}"
    whole = _tidy(path)
    stem = _stem(whole)
    if count > 1:  # as `export` and CVAT name a recording's frames
        stem = f"{stem}_{number:06d}"
        yield f"~frame_{number:06d}"
    else:
        yield from (f"={names.fold(path)}", f"={whole}")
    yield f"={stem}"
    yield from (f"~{end}" for end in _ends(stem))
    yield _letters(stem)


def label_keys(drawing: Labelme | CocoImage, file: str, is_in_dataset: bool) -> list[str]:
    """`file` is the JSON's path within the folder of labels, or within the dataset."""
    folder, written = posixpath.dirname(file), drawing.name.replace("\\", "/") or posixpath.basename(file)
    keys = []
    if is_in_dataset:  # then its pictures are the frames, under the names that the tool gave them
        keys = [key for path in _places(file, written) for key in _whole(path)]
        if folder.lower() not in ("", "annotations"):
            return keys
    if tag := tag_of(drawing):
        origin = drawing.thermoseg.get("origin") if isinstance(drawing, Labelme) else None
        return [*keys, f"#{tag.frame}{tag.title[-_TITLE_END:]}", f"#{tag.frame}", f"#{origin}"]
    if isinstance(drawing, Labelme):  # which gives the way from itself to its picture
        return list(_by_path(written if ":" in written else posixpath.join(folder, written)))
    keys += [key for path in _places(file, written) for key in _whole(path)]
    return list(dict.fromkeys([*keys, *_by_path(written), *_by_path(_as_uploaded(drawing, written))]))


def _places(file: str, written: str) -> Iterator[str]:
    """Where COCO exports put their pictures: beside the file, or beside annotations/, by subset."""
    home = re.sub(r"(?i)(?:^|/)annotations$", "", posixpath.dirname(file))
    subset = _stem(posixpath.basename(file)).removeprefix("instances_")
    yield from (posixpath.join(home, subset, written), posixpath.join(home, written))
    if _LABEL_STUDIO.match(name := posixpath.basename(written)):  # its folders are those of its server
        yield posixpath.join(home, name)


def _as_uploaded(image: CocoImage, written: str) -> str:
    if isinstance(image.extra, dict) and isinstance(image.extra.get("name"), str):
        return str(image.extra["name"])
    path = unquote(written.rpartition("?d=")[2].partition("?")[0])  # Label Studio's links
    name = posixpath.basename(path)
    original = _ROBOFLOW.sub(lambda found: f".{found[1] or 'jpg'}", _LABEL_STUDIO.sub("", name))
    return path if original == name else original


def _by_path(path: str) -> Iterator[str]:
    """One path must be the end of the other, so that bob/0001.png never labels ada/0001.png."""
    stem = _stem(whole := _tidy(path))
    yield from _whole(path)
    yield f"~{stem}"
    for end, end_of_stem in zip(_ends(whole), _ends(stem), strict=True):
        yield from (f"={end}", f"={end_of_stem}")
    if "/" not in stem:
        yield _letters(stem)


def _whole(path: str) -> tuple[str, ...]:
    return f"={names.fold(path)}", f"={_tidy(path)}", f"={_stem(_tidy(path))}"


def _tidy(path: str) -> str:
    parts = [part for part in posixpath.normpath(path).split("/") if part not in ("", "..")]
    return names.fold(names.without_role("/".join(parts)))


def _stem(path: str) -> str:
    return posixpath.splitext(path)[0]


def _ends(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _letters(stem: str) -> str:
    """Uploads turn spaces, dots and brackets into other separators. Those between digits still count."""
    return "?" + "-".join(re.findall(r"[^\W\d_]+|\d+", posixpath.basename(stem)))
