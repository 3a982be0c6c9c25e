"""Decide which pixels of a mask's picture are face, in spite of soft edges and compression.

A label is here one of the values or colours that the picture uses for its classes, as in `face_labels`.
"""

import cv2
import numpy as np

from thermoseg.errors import UnreadableError, UsageError
from thermoseg.sources.formats.base import Pixels

PixelLabels = tuple[int | str, ...]  # values, palette indices or "#rrggbb" colours

_FEW_VALUES = 16  # compression leaves more than this
_CLASS_NUMBERS = 64  # whole numbers below this count classes, and are no shades
_NOISE = 0.15  # of the range: how far compression moves a value
_NOT_A_MASK = "a picture of many shades, not a mask"
_VOC_VOID, _VOC_VOID_COLOUR = 255, "#e0e0c0"


def face_and_void(
    pixels: Pixels,
    colours: Pixels | None,
    lossy: bool,
    wanted: PixelLabels | None,
    void_labels: PixelLabels | None,
) -> tuple[Pixels, Pixels]:
    """Return two masks from a mask's picture: the face, and the void, which is neither face nor background.

    `colours` is the palette of an indexed picture, and `lossy` says that compression may have moved values.
    `wanted` and `void_labels` are the settings `face_labels` and `void_labels`.
    """
    if lossy and void_labels:
        raise UnreadableError("void labels do not survive lossy compression; save it as PNG")
    if void_labels is None:
        void_labels = () if lossy else _default_void_labels(pixels, colours, wanted or ())
    void = np.zeros(pixels.shape[:2], bool)
    for label in void_labels:
        void |= _pixels_with_label(pixels, colours, label)
    if not void.any():
        return _face_pixels(pixels, colours, lossy, wanted), void
    pixels = pixels.copy()
    channels = np.atleast_3d(pixels)
    channels[void, : 1 if channels.shape[2] < 3 else 3] = 0  # alpha stays
    return _face_pixels(pixels, colours, lossy, wanted) & ~void, void


def _default_void_labels(pixels: Pixels, colours: Pixels | None, wanted: PixelLabels) -> PixelLabels:
    """Return the labels that mean "not scored" unless the user says otherwise, as in Pascal VOC's masks.

    Those are VOC's cream colour, and 255 in a picture of class numbers. There are none if the user has named
    either as face in `wanted`.
    """
    if _VOC_VOID in wanted or _VOC_VOID_COLOUR in wanted:
        return ()
    are_numbered = bool(wanted) and all(
        isinstance(label, int) and 0 < label < _CLASS_NUMBERS for label in wanted
    )
    if are_numbered and ((pixels > 0) & (pixels < _CLASS_NUMBERS)).any():
        return _VOC_VOID, _VOC_VOID_COLOUR
    if (
        colours is None
        and pixels.ndim == 3
        and len(np.unique(_colour_codes(pixels[::4, ::4, :3]))) > _CLASS_NUMBERS
    ):
        return ()  # a cut-out holds that colour by chance
    return (_VOC_VOID_COLOUR,)


def _pixels_with_label(pixels: Pixels, colours: Pixels | None, label: int | str) -> Pixels:
    """Return where a picture has exactly this value, index or colour."""
    if colours is not None and isinstance(label, str):
        is_label: Pixels = (colours[:, :3] == _colour_of(label)).all(axis=1).take(pixels)
    elif pixels.ndim == 2 or pixels.shape[2] < 3:
        red, green, blue = _colour_of(label)
        is_label = (np.atleast_3d(pixels)[..., 0] == red) & (red == green == blue)
    else:
        is_label = (pixels[..., :3] == _colour_of(label)).all(axis=2)
    return is_label


def _colour_of(label: int | str) -> list[int]:
    return list(bytes.fromhex(label[1:])) if isinstance(label, str) else [label] * 3


def _face_pixels(pixels: Pixels, colours: Pixels | None, lossy: bool, wanted: PixelLabels | None) -> Pixels:
    """Return a mask of the pixels that have one of the `wanted` labels.

    Without `wanted`, the face is the one label that is not black. A UsageError then asks for `face_labels` if
    several labels are not black, or if the face seems to be black. The arguments are as for `face_and_void`.
    """
    if colours is not None and _is_inverting(colours) and not any(isinstance(w, str) for w in wanted or ()):
        colours = None
    if colours is not None and not _means_indices(pixels, colours, wanted):
        return _face_pixels(colours.take(pixels, axis=0), None, lossy, wanted)
    pixels = _without_alpha(np.atleast_3d(pixels), wanted)
    if not np.isfinite(pixels).all():
        raise UnreadableError("holds NaN or infinite values, which are neither face nor background")
    if pixels.shape[2] == 3 and (pixels == pixels[..., :1]).all():
        pixels = pixels[..., :1]
    labels, nearest = _distinct_values(pixels)
    if lossy and 0 < labels.max() < _CLASS_NUMBERS:
        raise UnreadableError("its small class numbers have not survived lossy compression; save it as PNG")
    are_classes = colours is not None or (labels.max() < _CLASS_NUMBERS and (labels == labels.round()).all())
    are_exact = wanted and not {253, 254} <= set(labels.flat)  # which a good JPEG leaves below its white
    if not are_classes and len(labels) > (1 if lossy else _FEW_VALUES if are_exact else 2):
        labels, nearest = _merge_shades(labels, nearest, lossy)
    slack = _NOISE * float(labels.max()) if lossy else 0.0
    if wanted is not None:
        return _find_wanted_labels(labels, wanted, slack).take(nearest)
    is_face = np.abs(labels).max(axis=1) > slack
    if is_face.sum() > 1:
        raise UsageError(
            f"has the labels {_spell_labels(labels)}; set face_labels to those that are face, "
            "and void_labels to any that are not to be scored"
        )
    face: Pixels = is_face.take(nearest)
    upper = face[: len(face) * 2 // 3]  # below that, neck and shoulders may reach the edge
    rim = np.concatenate([upper[0], upper[:, 0], upper[:, -1]])
    if face[0, 0] and face[0, -1] and rim.mean() > 0.7 and not face.all():
        raise UsageError(
            f"seems to show a black face on a light ground; set face_labels to one of {_spell_labels(labels)}"
        )
    return face


def _is_inverting(colours: Pixels) -> bool:
    """Whether `colours` is ImageJ's inverting look-up table, which changes only how values are shown."""
    return len(colours) == 256 and bool((np.arange(255, -1, -1) == colours[:, :3].T).all())


def _means_indices(indices: Pixels, colours: Pixels, wanted: PixelLabels | None) -> bool:
    """Whether the labels of an indexed picture are its indices, and not the colours that they show."""
    used = colours[np.flatnonzero(np.bincount(indices.ravel()))]
    if wanted is None:
        return len(used) > 1 and bool((used == used[0]).all())
    if any(isinstance(label, str) for label in wanted):
        return False
    return not (used[:, :3] == used[:, :1]).all() or not np.isin(wanted, colours[:, 0]).any()


def _without_alpha(pixels: Pixels, wanted: PixelLabels | None) -> Pixels:
    """Return a picture without alpha, and with 0 where it was transparent.

    If the visible part has one colour, or is a photograph that was cut out, all of that part becomes 1.
    """
    if pixels.shape[2] in (1, 3):
        return pixels
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    if alpha.min() == alpha.max() and alpha.max() > 0:
        return colour
    if not alpha.any() and (colour != colour[0, 0]).any():
        raise UnreadableError("wholly transparent, yet its colours show a shape; save it without alpha")
    visible = alpha > alpha.max() / 2
    _, counts = np.unique(_colour_codes(colour)[visible[..., 0]], return_counts=True)
    is_cutout = len(counts) > _FEW_VALUES and np.sort(counts)[-_FEW_VALUES:].sum() < 0.9 * counts.sum()
    if wanted is None and (len(counts) <= 1 or is_cutout):
        return np.asarray(visible, np.uint8)
    shown = np.where(visible, colour, 0)
    if {0, "#000000"} & set(wanted or ()) and not shown.any():  # black and transparent both count as 0
        return np.asarray(visible == visible[0, 0], np.uint8)
    return shown


def _colour_codes(pixels: Pixels) -> Pixels:
    """Return one number for each pixel, which is the same for pixels of the same value or colour."""
    if pixels.shape[-1] == 1:
        return pixels[..., 0]
    codes: Pixels = pixels.astype(np.float64) @ [2.0**32, 2.0**16, 1.0]
    return codes


def _distinct_values(pixels: Pixels) -> tuple[Pixels, Pixels]:
    """Return a picture's distinct values or colours as rows, and for each pixel the number of its row."""
    codes = _colour_codes(pixels)
    if codes.dtype == np.uint8:
        present = cv2.calcHist([codes], [0], None, [256], [0, 256]).ravel() > 0
        rows = cv2.LUT(codes, (np.cumsum(present) - 1).astype(np.uint8))
        return np.flatnonzero(present)[:, None].astype(np.float64), rows
    _, first, rows = np.unique(codes, return_index=True, return_inverse=True)
    return pixels.reshape(codes.size, -1)[first].astype(np.float64), rows.reshape(codes.shape)


def _merge_shades(values: Pixels, rows: Pixels, lossy: bool) -> tuple[Pixels, Pixels]:
    """Find the labels of a mask's picture whose soft edges or compression have added shades between them.

    A label is a value that fills some area. Returns the labels, and for each pixel the number of the nearest
    label. `values` and `rows` are from `_distinct_values`.
    """
    plane, square = rows.astype(np.float32), np.ones((5, 5) if lossy else (3, 3), np.uint8)
    areas = np.bincount(rows[cv2.erode(plane, square) == cv2.dilate(plane, square)], minlength=len(values))
    noise = _NOISE * np.ptp(values, axis=0).max() if lossy or len(values) > _FEW_VALUES else 0
    chosen = [int(areas.argmax())]
    for row in np.argsort(-areas, kind="stable")[1 : np.count_nonzero(areas)]:
        is_large = not lossy and areas[row] > 0.005 * rows.size
        if len(chosen) > 255:
            raise UnreadableError(_NOT_A_MASK)
        if is_large or np.abs(values[chosen] - values[row]).max(axis=1).min() > noise:
            chosen.append(int(row))
    # What lies beyond the labels is no blend of them, but a small face or a thin outline.
    beyond = np.abs(values - values.clip(values[chosen].min(axis=0), values[chosen].max(axis=0))).max(axis=1)
    if beyond.max() > (3 * noise if lossy else noise):
        chosen.append(int(beyond.argmax()))
    labels = values[sorted(chosen)]
    distances = np.stack([np.linalg.norm(values - label, axis=1) for label in labels], axis=1)
    stray = (distances.min(axis=1) > noise / 3).take(rows)
    if len(values) > _FEW_VALUES and cv2.erode(stray.view(np.uint8), square).mean() > 0.05:
        raise UnreadableError(_NOT_A_MASK)
    nearest = distances.argmin(axis=1).take(rows)
    if len(labels) > 2 and stray.any():  # halfway between two labels may lie a third, so go by position
        from scipy.ndimage import distance_transform_edt

        nearest = nearest[tuple(distance_transform_edt(stray, return_distances=False, return_indices=True))]
    return labels, nearest


def _find_wanted_labels(labels: Pixels, wanted: PixelLabels, slack: float) -> Pixels:
    """Return for each of a picture's labels whether it lies within `slack` of a wanted label.

    If none does and `face_labels` seems to be mistaken, an error says how to correct that setting.
    """
    colours = np.array([_colour_of(label) for label in wanted])
    are_wanted: Pixels = np.abs(labels[:, None] - colours).max(axis=2).min(axis=1) <= slack
    if not are_wanted.any():
        if labels.shape[1] == 3 and not any(isinstance(label, str) for label in wanted):
            raise UsageError(
                f"its labels are the colours {_spell_labels(labels)}; give face_labels as colours"
            )
        if len(labels) == 2 and labels[0].max() <= slack and labels[1].min() >= 255 - slack:
            raise UnreadableError(
                f"a black and white mask, but face_labels is {list(wanted)}; add 255 to them"
            )
    return are_wanted


def _spell_labels(labels: Pixels) -> str:
    """Return a picture's labels as a user would write them in `face_labels`."""

    def spell(label: Pixels) -> str:
        return f"{label[0]:g}" if len(label) == 1 else f'"#{label.astype(np.uint8).tobytes().hex()}"'

    return ", ".join(map(spell, labels[:20])) + (", ..." if len(labels) > 20 else "")
