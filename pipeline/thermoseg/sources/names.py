"""What file names say: the kind of file, globs, and which mask belongs to which frame."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from thermoseg.errors import UsageError
from thermoseg.sources.formats.registry import FRAME_SUFFIXES, MASK_SUFFIXES

MASK_WORDS = ("mask", "seg", "segmentation", "gt", "label", "labels")
_WORD = f"(?:{'|'.join(MASK_WORDS)})"
_MASK_AFFIX = re.compile(rf"[-_. ]{_WORD}$|(?<![^/]){_WORD}[-_. ](?=[^/]+$)")
# The second name of each is Pascal VOC's, which CVAT exports too.
IMAGES_FOLDER = re.compile(r"(?i)(?<![^/])(?:images|JPEGImages)/")
MASKS_FOLDER = re.compile(r"(?i)(?<![^/])(?:masks|SegmentationClass)/")
# CVAT puts the pictures of a task that has no subset in default/.
ROLE_FOLDER = re.compile(r"(?i)(?<![^/])(?:images|JPEGImages|masks|SegmentationClass)/(?:default/)?")


def suffix(path: str) -> str:
    """Return what follows a path's last dot, in lower case: `png` for `ada/1.PNG`."""
    return path.rpartition(".")[2].lower()


def fold(path: str) -> str:
    """Return a path in one standard spelling, whatever its letter case and its encoding of accents."""
    return unicodedata.normalize("NFC", path).casefold()


def without_role(path: str) -> str:
    """Remove the folders images/ and masks/ from a path, which leaves what a frame and its mask share."""
    return ROLE_FOLDER.sub("", path)


def stem_key(path: str) -> str:
    """Return the text by which a frame and its mask are paired: `ada/1` for `images/Ada/1.png`."""
    return fold(without_role(path).rpartition(".")[0])


def without_mask_affix(key: str) -> str:
    """Remove a word that marks a mask from a `stem_key`: `ada/1` for `ada/1_mask` or `ada/gt_1`."""
    return _MASK_AFFIX.sub("", key, count=1)


def has_mask_beside(paths: Collection[str]) -> bool:
    """Whether a file such as 0001_mask.png lies in the same folder as its frame."""
    text = " ".join(paths).lower()
    if not any(word in text for word in MASK_WORDS):
        return False
    stems = {path: fold(path.rpartition(".")[0]) for path in paths if suffix(path) in FRAME_SUFFIXES}
    mask_stems = (stem for path, stem in stems.items() if suffix(path) in MASK_SUFFIXES)
    owners = {owner for stem in mask_stems if (owner := without_mask_affix(stem)) != stem}
    return not owners.isdisjoint(stems.values())


def matcher(globs: Sequence[str]) -> Callable[[str], object]:
    """Return a function that says whether a path matches any of the globs.

    The rules are those of .gitignore, in any letter case: a glob without a slash matches at any depth.
    """
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}

    def translate(token: re.Match[str]) -> str:
        if len(text := token[0]) > 2 and text[0] == "[":
            return "[" + re.sub("^!", "^", text[1:].replace("[", r"\["))
        return wildcards.get(text) or re.escape(text)

    expressions = []
    for glob in globs:
        glob = glob.replace("\\", "/").rstrip("/")
        rooted = glob.removeprefix("./").lstrip("/") if "/" in glob else f"**/{glob}"
        expressions.append(re.sub(r"\*\*/?|\[[^]]+\]|.", translate, rooted))
    try:
        return re.compile(f"(?is)(?:{'|'.join(expressions) or '(?!)'})(?:/|$)").match
    except re.error as error:
        raise UsageError(f"bad glob among {', '.join(globs)}: {error.msg}") from None


def paths_by_key(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Group pairs of a key and a path into the list of paths for each key."""
    paths = defaultdict(list)
    for key, path in pairs:
        paths[key].append(path)
    return dict(paths)


def pair_masks(frames: Sequence[str], masks: dict[str, str]) -> list[str]:
    """Return the path of each frame's mask, or '' where a frame has none.

    `masks` maps each mask's path in the dataset to its path within the folder of masks. A mask is a frame's
    if the two have the same `stem_key`, apart from a word such as `_mask`. If two masks fit a frame equally
    well, a UsageError is raised.
    """
    if not masks:
        return [""] * len(frames)
    keys = {path: stem_key(inner) for path, inner in masks.items()}
    by_stem = paths_by_key((key, path) for path, key in keys.items())
    frame_keys = [stem_key(frame) for frame in frames]
    taken = set(frame_keys)
    by_affix = paths_by_key((without_mask_affix(key), path) for path, key in keys.items() if key not in taken)

    def mask_of(frame: str, key: str) -> str:
        whole = f"{key}.{suffix(frame)}"  # 0001.jpg.png, for frames that share a stem
        found = by_stem.get(whole) or by_affix.get(whole) or by_stem.get(key, []) + by_affix.get(key, [])
        if len(found) > 1:
            same_name = [path for path in found if without_role(masks[path]) == without_role(frame)]
            if len(same_name) != 1:
                raise UsageError(f"{frame}: both {found[0]} and {found[1]} could be its mask; remove one")
            return same_name[0]
        return found[0] if found else ""

    return list(map(mask_of, frames, frame_keys))
