"""Point to chosen frames and their masks in the store, so that a task can load the pixels."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from thermoseg.recognition.crops import one_face
from thermoseg.segmentation.method import Frame, Mask, Window
from thermoseg.segmentation.scaling import noted_window, to_grey
from thermoseg.store.groups import Store

FaceBox = tuple[int, ...]  # left, top, width and height


class StoredRows(NamedTuple):
    """Where some pictures are stored: a group and a row of that group's array for each picture."""

    groups: list[str]  # "" for a frame that has no such picture
    rows: list[int]


class Picks(NamedTuple):
    """Some frames with some of their masks, as pointers into the store. `View.picks` makes one."""

    frames: StoredRows
    masks: dict[str, StoredRows]  # by the name of a method, or of the reference
    window: Window | None  # the dataset's range of values, for scaling frames to grey
    boxes: dict[str, list[FaceBox]] | None = None  # by the mask's name: the only face to keep in each frame
    window_notes: Sequence[str] = ()  # the catalogue's, which make scaling quicker

    def own_values(
        self, store: Store, hide_void: bool = False
    ) -> Iterator[tuple[NDArray[Any], dict[str, Mask]]]:
        """Yield each frame's own values with the frame's masks by name. An absent mask is empty.

        With `hide_void`, a reference may be a masked array that hides its void pixels.
        """
        readers = [store.pictures(*pointers, hide_void) for pointers in (self.frames, *self.masks.values())]
        for row, (values, *masks) in enumerate(zip(*readers, strict=True)):
            assert values is not None
            by_name = {
                name: np.zeros(values.shape, bool) if mask is None else mask
                for name, mask in zip(self.masks, masks, strict=True)
            }
            for name, boxes in (self.boxes or {}).items():
                by_name[name] = one_face(by_name[name], boxes[row])
            yield values, by_name

    def load(self, store: Store, hide_void: bool = False) -> Iterator[tuple[Frame, dict[str, Mask]]]:
        """Yield each frame on the working scale, as methods take it, with the frame's masks by name.

        With `hide_void`, a reference may be a masked array that hides its void pixels.
        """
        notes = self.window_notes or [""] * len(self.frames.rows)
        for (values, masks), note in zip(self.own_values(store, hide_void), notes, strict=True):
            yield to_grey(values, self.window or noted_window(note)), masks
