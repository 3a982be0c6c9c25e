"""Cut face vectors from the stored masks, and validate them."""

import numpy as np
from numpy.typing import NDArray

from thermoseg.job.options import UNSEGMENTED
from thermoseg.recognition.eigenfaces import face_vector, leading_faces, validate
from thermoseg.recognition.options import Eigenfaces
from thermoseg.stages.tasks.picks import Picks
from thermoseg.store.groups import Store

EIGENFACES_SHOWN = 7


def cut_vectors(store: Store, group: str, picks: Picks) -> None:
    """Store an array for each of the masks, by position, and last one for no segmentation."""
    vectors = [
        [face_vector(frame, mask) for mask in (masks | {UNSEGMENTED: np.ones(frame.shape, bool)}).values()]
        for frame, masks in picks.load(store)
    ]
    store.write(group, {f"row{row}": each for row, each in enumerate(np.array(vectors).swapaxes(0, 1))})


def validate_rows(
    store: Store,
    group: str,
    parts: list[str],
    order: NDArray[np.intp],
    subjects: NDArray[np.intp],
    gallery_row: int,
    rows: list[int],
    options: Eigenfaces,
) -> None:
    """`order` picks the frames, from the vectors of `parts` laid end to end."""

    def vectors(row: int) -> NDArray[np.uint8]:
        return np.concatenate(list(store.each(lambda part: store.read(part, f"row{row}"), parts)))[order]

    gallery = vectors(gallery_row)
    probes = {str(row): gallery if row == gallery_row else vectors(row) for row in rows}
    figures = validate(gallery, probes, subjects, options)
    faces = (
        {"faces": leading_faces(gallery[:: len(gallery) // 2000 + 1], EIGENFACES_SHOWN).astype("f4")}
        if gallery_row in rows
        else {}
    )
    store.write(group, faces, {"rows": figures})
