"""`pretrained`: two small networks that have learnt from phantoms, and so need no labels.

The finder looks for faces of any size in the whole frame, after Zhou, Wang and Krähenbühl, "Objects as
Points" (2019). The outliner then sees each in an upright close-up of fixed size, and says where on the
standard face each pixel lies, after Güler and others, "DenseReg" (2017).
"""

import zlib

import cv2
import numpy as np

from thermoseg.segmentation.method import Arrays, Frame, Mask, Method, Segmented, Step
from thermoseg.segmentation.pretrained import first_generation
from thermoseg.segmentation.pretrained.faces import Face
from thermoseg.segmentation.pretrained.inference import LEAST_ODDS, find_faces
from thermoseg.segmentation.pretrained.proposals import propose_framings
from thermoseg.segmentation.pretrained.sessions import shipped
from thermoseg.segmentation.pretrained.views import CLOSE_UP
from thermoseg.segmentation.standard_face import MAIN_REGIONS, atlas_with
from thermoseg.settings import Settings

GENERATION = "generation"  # the array that marks a model's networks as today's; the first generation has none


class Pretrained(Settings):
    """The parameters of `pretrained`, of which there are none."""


def segment(frame: Frame, params: Settings, model: Arrays | None, steps: list[Step] | None) -> Segmented:
    """Return one mask of all faces in the frame, with its confidence and with each face on its own.

    The confidence is the mean of the faces' confidences, weighted by area, or 0 without a face. A `model`
    takes the place of the shipped networks. If `steps` is a list, a picture of each step is appended to it.
    """
    networks = model or shipped()
    find = first_generation.find_faces if model and GENERATION not in model else find_faces
    faces = find(frame, networks)
    mask = np.zeros(frame.shape, bool)
    for face in faces:
        mask[face.area] |= face.mask
    areas = [np.count_nonzero(face.mask) for face in faces]
    weighed = sum(face.confidence * area for face, area in zip(faces, areas, strict=True))
    if steps is not None:
        steps += _steps(frame, networks, faces, mask)
    return Segmented(mask, float(weighed / max(sum(areas), 1)), tuple(faces))


def _steps(frame: Frame, networks: Arrays, faces: list[Face], mask: Mask) -> list[Step]:
    framings = np.zeros(frame.shape, np.uint8)
    corners = np.array([(0, 0, 1), (CLOSE_UP[1], 0, 1), (CLOSE_UP[1], CLOSE_UP[0], 1), (0, CLOSE_UP[0], 1)])
    for framing, _ in propose_framings(frame, networks["finder"], LEAST_ODDS):
        cv2.fillConvexPoly(framings, (corners @ framing.to_frame().T).astype(np.int32), (1,))
    steps = [Step("Where a face may be", frame, framings > 0)]
    if faces:
        largest = faces[0]
        masks = atlas_with().masks_on(largest)
        regions = np.any([masks[name] for name in MAIN_REGIONS], axis=0)
        steps += [
            Step("Close-up of the largest face", largest.framing.cut(frame)),
            Step("Forehead, nose, cheeks and eye corners", frame[largest.area], regions),
        ]
    return [*steps, Step("Face", frame, mask)]


_WEIGHTS = zlib.crc32(
    np.concatenate(list(shipped().values())).data
)  # so that other weights never serve stored masks
METHOD = Method("pretrained", f"5-{_WEIGHTS:08x}", Pretrained, segment, finds_faces=True)
