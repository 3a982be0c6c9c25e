"""The keys by which a label finds its frame, after tools have renamed and moved the frame's picture.

A frame answers to several keys, and a label asks for several, the surest first. Each key is made from one
frame or one label alone, and none is a mere part of a frame's path. So the label of ada/0001.png cannot
pass to bob/0001.png, whichever of the two is there. A key's first character says what follows:

    #  a hash of the picture: a draft's tag, or the bytes of the picture's file
    =  the whole path within the dataset
    ~  the name of the dataset's folder, and then that path
    ?  that path, with only the words of its name
"""

import hashlib
import posixpath
import re
from collections.abc import Iterator
from urllib.parse import unquote

from thermoseg.sources import names
from thermoseg.sources.frame_names import FrameName
from thermoseg.sources.labels.coco import CocoImage
from thermoseg.sources.labels.drafts import FRAME_DIGITS, draft_tag
from thermoseg.sources.labels.labelme import Labelme
from thermoseg.sources.options import Crop

BY_CONTENT = "#"  # frames that share such a key are copies, so any of them will do
_ROBOFLOW = re.compile(r"(?:_(\w{3,4}))?\.rf\.\w+\.\w+$")  # 0001_png.rf.HASH.jpg
_LABEL_STUDIO = re.compile(r"^[0-9a-f]{8}(?:-|__)")  # HASH-0001.png
_TITLE_END = 24  # characters; tools change a name's beginning


def origin_key(content_key: str, number: int, crop: Crop | None) -> str:
    """Return a key for a frame that stays the same when the settings `palette` or `polarity` change.

    The key is made of the content of the frame's file, the frame's number in that file, and the crop. A
    `frame_key` would change, since it is a hash of the decoded pixels.
    """
    return hashlib.sha256(repr((content_key, number, crop and crop.model_dump())).encode()).hexdigest()[:16]


def draft_keys(frame_key: str, origin: str) -> tuple[str, str]:
    """Return the two keys by which a draft finds its frame, even if the frame's file has been renamed.

    One is made from the frame's pixels, and the other from `origin`, which is an `origin_key`.
    """
    return f"#{frame_key[:FRAME_DIGITS]}", f"#{origin}"


def frame_keys(dataset_url: str, name: FrameName, frame_key: str, content_key: str) -> Iterator[str]:
    """Yield the keys by which a label may find a frame, apart from the frame's `draft_keys`."""
    yield f"#{frame_key[:FRAME_DIGITS]}{name.title[-_TITLE_END:]}"
    stem = _plain_path(name.stem)
    if name.is_in_recording:
        spellings = [stem, _plain_path(name.cvat_stem)]
    else:
        spellings = _path_spellings(name.path)
        yield from (f"#{content_key}={stem}", f"#{content_key}")
    folder = names.fold(posixpath.basename(dataset_url.replace("\\", "/"))).removesuffix(".zip")
    for spelling in spellings:
        yield from (f"={spelling}", f"~{folder}/{spelling}")
    yield _words_key(stem)


def label_keys(drawing: Labelme | CocoImage, file: str, labels_url: str, picture_key: str) -> list[str]:
    """Return the keys by which a label looks for its frame, the surest first.

    `file` is the JSON's path within `labels_url`, which is empty if the file lies in the dataset.
    `picture_key` is the content key of the picture that came with the label, or empty.
    """
    places = picture_places(drawing, file)
    keys = []
    if not labels_url:  # then the tool's pictures are the frames, under the names that the tool gave them
        keys = [f"={spelling}" for place in places for spelling in _path_spellings(place)]
        if posixpath.dirname(file).lower() not in ("", "annotations"):
            return keys
    if tag := draft_tag(drawing):
        origin = drawing.thermoseg.get("origin") if isinstance(drawing, Labelme) else None
        return [*keys, f"#{tag.frame}{tag.title[-_TITLE_END:]}", f"#{tag.frame}", f"#{origin}"]
    paths = places + _places_before_upload(drawing, file) if isinstance(drawing, CocoImage) else places
    inner_paths = [path for path in paths if not path.startswith("../")]
    if picture_key:
        keys += [
            *(f"#{picture_key}={_without_suffix(_plain_path(path))}" for path in inner_paths),
            f"#{picture_key}",
        ]
    keys += [f"={spelling}" for path in inner_paths for spelling in _path_spellings(path)]
    for path in paths:
        folders = posixpath.normpath(posixpath.join(labels_url.replace("\\", "/"), path)).split("/")
        for depth in range(1, len(folders)):
            top, rest = names.fold(folders[depth - 1]), "/".join(folders[depth:])
            keys += [f"~{top}/{spelling}" for spelling in _path_spellings(rest)]
    keys += [_words_key(_without_suffix(_plain_path(path))) for path in inner_paths]
    return list(dict.fromkeys(keys))


def picture_places(drawing: Labelme | CocoImage, file: str) -> list[str]:
    """Return the paths at which a drawing's picture may lie, from the same top folder as the JSON `file`."""
    written = drawing.name.replace("\\", "/") or posixpath.basename(file)
    if isinstance(drawing, Labelme):  # which gives the way from its file to the picture
        return [posixpath.normpath(posixpath.join(posixpath.dirname(file), written))]
    places = _coco_places(file, written)
    if _LABEL_STUDIO.match(name := posixpath.basename(written)):  # the folders are those of its server
        places += _coco_places(file, name)
    return places


def _coco_places(file: str, written: str) -> list[str]:
    """Return the paths at which the picture that a COCO `file` calls `written` may lie.

    Exports put their pictures beside the file, or beside its folder annotations/. They may also use a folder
    that is named after the file, such as train/ for instances_train.json.
    """
    home = re.sub(r"(?i)(?:^|/)annotations$", "", posixpath.dirname(file))
    subset = _without_suffix(posixpath.basename(file)).removeprefix("instances_")
    places = [posixpath.join(home, subset, written), posixpath.join(home, written)]
    if "/" in _plain_path(written):  # it names its own folders
        places.append(written)
    return [posixpath.normpath(place) for place in places]


def _places_before_upload(image: CocoImage, file: str) -> list[str]:
    """Return a COCO picture's possible paths under the name that it had before a tool renamed it."""
    if isinstance(image.extra, dict) and isinstance(image.extra.get("name"), str):
        return _coco_places(file, image.extra["name"])
    link = image.name.replace("\\", "/")
    path = unquote(link.rpartition("?d=")[2].partition("?")[0])  # Label Studio's links
    name = posixpath.basename(path)
    original = _ROBOFLOW.sub(lambda found: f".{found[1] or 'jpg'}", _LABEL_STUDIO.sub("", name))
    return _coco_places(file, path if original == name else original)


def _path_spellings(path: str) -> list[str]:
    """Return three spellings of a path: whole, without images/, and without the suffix too."""
    return [names.fold(path), _plain_path(path), _without_suffix(_plain_path(path))]


def _plain_path(path: str) -> str:
    """Return a path in lower case, and without folders such as images/ and masks/."""
    return names.fold(names.without_role(posixpath.normpath(path).lstrip("/")))


def _without_suffix(path: str) -> str:
    return posixpath.splitext(path)[0]


def _words_key(stem: str) -> str:
    """Return the `?` key of a path without a suffix: `?ada/walk-2` for `ada/walk (2)`.

    The key has the folder, and only the words and numbers of the name. Labelling tools change spaces, dots
    and brackets in the names of uploaded pictures.
    """
    folder, name = posixpath.split(stem)
    return f"?{folder}/" + "-".join(re.findall(r"[^\W\d_]+|\d+", name))
