"""Finds the faces in a frame with two networks, the finder and the outliner.

The finder proposes framings, which are the places in the frame where a face may be. The outliner gets a
close-up, the small picture that a framing cuts out. Its answer is called a look, and has a mask, the log-odds
of a face, and a step to a framing that fits better. Each face is made of two looks.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from math import dist
from statistics import fmean

import cv2
import numpy as np

from thermoseg.array_types import Bytes
from thermoseg.segmentation.method import Arrays, Frame
from thermoseg.segmentation.pretrained.faces import FIRST_SHARE, Face, blended, mask_in_frame
from thermoseg.segmentation.pretrained.looks import Look, reframed
from thermoseg.segmentation.pretrained.proposals import propose_framings
from thermoseg.segmentation.pretrained.views import Facts, Framing, Picture, Shape

# The finder's log-odds that a framing needs:
FAINT_ODDS, LEAST_ODDS = -1.5, -0.3  # for a look, if it is the frame's likeliest and if it is not
BELIEVED_ODDS = -0.5  # for tries at other sizes
LIKELY_ODDS = 1.2  # for any further tries, if it is not the likeliest
CROP_ODDS = 0.7  # in place of the finder's, for a frame that may be all face
MISFIT_COST = 3.0  # as `propose_framings` explains
HEAD_REACH = 0.62  # from a face's middle, in its own widths
# The log-odds of a real face are a weighted sum of the networks', which have met phantoms alone.
FINDER_WEIGHT, OUTLINER_WEIGHT, PRIOR_ODDS = 1.2, 0.6, -3.6
HOPELESS_ODDS = -5.4  # after a first look
DOUBTFUL_ODDS = 1.0  # a face below these gets further tries
CLOSE_CALL_ODDS = -1.5  # a doubtful face above these is judged by four more looks
SETTLED = 1.0  # a first look is well enough framed if its step is so small, in `STEP_UNITS`
MOST_STEPS = 4  # towards a face that the finder has framed badly
TURNED_ODDS = -2.0  # of the outliner, that the face lies another way up, for a look that way


def find_faces(frame: Frame, networks: Arrays) -> list[Face]:
    """Every face in the frame, the largest first. No two share a pixel."""
    faces: list[Face] = []
    for rank, (framing, odds) in enumerate(
        propose_framings(frame, networks["finder"], FAINT_ODDS, MISFIT_COST)
    ):
        if (rank and odds < LEAST_ODDS) or any(_lies_on_the_head(framing, face) for face in faces):
            continue
        outline = _outline_persistently if rank == 0 or odds > LIKELY_ODDS else _outline
        if (face := outline(frame, framing, odds, networks)) and face.odds > 0:
            faces.append(face)
    return distinct_faces(faces, frame.shape) or _face_that_fills(frame, networks)


def _face_that_fills(frame: Frame, networks: Arrays) -> list[Face]:
    """Take the whole frame for a crop of one face, and return that face as a list of one or none.

    The finder goes by a head's outline, which a tight crop lacks, so the outliner alone judges a crop.
    """
    rows, columns = frame.shape
    if not 0.5 * rows < columns < 1.4 * rows:
        return []
    face = _outline(frame, Framing.around(0, 0, columns, rows), CROP_ODDS, networks)
    return [face] if face and face.odds > 0 else []


def _lies_on_the_head(framing: Framing, face: Face) -> bool:
    """Whether the framing shows the face again, or an ear or an eye of the same head."""
    return (
        framing.scale < 2 * face.framing.scale
        and dist(framing[:2], face.framing[:2]) < HEAD_REACH * face.width
    )


def distinct_faces(candidates: Iterable[Face | None], shape: Shape) -> list[Face]:
    """Return the faces among `candidates` with no pixel shared, the largest first.

    An earlier candidate keeps the pixels that it shares with a later one, and a face that so loses half or
    more is dropped. `shape` is the frame's.
    """
    faces = [face for face in candidates if face]
    if len(faces) < 2:
        return faces
    kept, taken = [], np.zeros(shape, bool)
    for face in faces:
        own = face.mask & ~taken[face.area]
        if np.count_nonzero(own) > 0.5 * np.count_nonzero(face.mask):  # else it is a face that we have
            taken[face.area] |= own
            kept.append(replace(face, mask=own))
    return sorted(kept, key=lambda face: -np.count_nonzero(face.mask))


def _outline_persistently(
    frame: Frame, framing: Framing, finder_odds: float, networks: Arrays
) -> Face | None:
    """Return the face at `framing` as `_outline` does, but try other framings if it is doubtful or absent.

    The framing is turned upside down, since a face without a body looks much the same either way up. If the
    finder is fairly sure, other sizes are tried too, since a beard or a hat makes it misjudge the size. The
    first face that is beyond doubt is returned, or else the first try's result, which may be None.
    """
    face = _outline(frame, framing, finder_odds, networks)
    if face and face.odds > DOUBTFUL_ODDS:
        return face
    tried = face.framing if face else framing
    others = [tried._replace(angle=tried.angle + np.pi)]
    if finder_odds > BELIEVED_ODDS:
        others += [framing._replace(scale=framing.scale * factor) for factor in (1.4, 0.7)]
        others.append(framing._replace(scale=framing.scale / 2, angle=0))  # a bust may pass for a larger face
    for other_framing in others:
        if (other := _outline(frame, other_framing, finder_odds, networks)) and other.odds > DOUBTFUL_ODDS:
            return other
    return face


def _outline(frame: Frame, framing: Framing, finder_odds: float, networks: Arrays) -> Face | None:
    """Look twice into a framing that the finder proposed, and return the face there, or None.

    `finder_odds` are the finder's log-odds of a face, which count towards the result's `odds`. The caller
    must judge those. The second look is mirrored and better framed, so its errors differ from the first's.
    """
    first = _settled_look(frame, framing, finder_odds, networks["outliner"])
    if first is None:
        return None
    outliner = networks.get("second_outliner", networks["outliner"])
    second = Look.at(frame, first.better_framing, outliner, mirrored=True)
    odds = _odds_of_both(finder_odds, FIRST_SHARE * first.odds + (1 - FIRST_SHARE) * second.odds)
    if CLOSE_CALL_ODDS < odds < DOUBTFUL_ODDS:
        odds = _odds_of_both(finder_odds, _steadied_odds(frame, second.better_framing, networks["outliner"]))
    return face_from(first, second, odds, frame.shape)


def _steadied_odds(frame: Frame, framing: Framing, outliner: Bytes) -> float:
    """The mean of the outliner's log-odds over framings that are a little larger, smaller and tilted.

    A real face keeps its odds in all of them. Something that passed for a face in one lucky framing does not.
    """
    looks = [
        Look.at(frame, framing.moved(np.array([0, 0, 0.7 * grow, 0.6 * turn])), outliner, grow != turn)
        for grow, turn in product((1, -1), repeat=2)
    ]
    return fmean(look.odds for look in looks)


def face_from(first: Look, second: Look, odds: float, shape: Shape) -> Face | None:
    """Blend two looks into one face in a frame of `shape`, or return None if its mask there is empty.

    `odds` are the log-odds that it is a face. Its confidence is that chance times the mask's expected IoU.
    """
    logits = blended(reframed(first.face, first.framing, second.framing), second.face)
    area, mask = mask_in_frame(logits, second.framing, shape)
    confidence = float(chance(np.array(odds))) * expected_iou(chance(logits), logits > 0)
    return Face(first, second, area, mask, odds, confidence) if mask.any() else None


def _odds_of_both(finder_odds: float, outliner_odds: float) -> float:
    return FINDER_WEIGHT * finder_odds + OUTLINER_WEIGHT * outliner_odds + PRIOR_ODDS


def _settled_look(frame: Frame, framing: Framing, finder_odds: float, outliner: Bytes) -> Look | None:
    """Move and turn the framing until it frames the face upright and fairly well, and return the last look.

    It takes up to `MOST_STEPS` looks. The result is None if a look, with `finder_odds`, rules a face out.
    """
    for steps_left in reversed(range(MOST_STEPS)):
        look = Look.at(frame, framing, outliner)
        turned = look.facts[Facts.TURNED]
        if steps_left and turned.max() > max(look.odds, TURNED_ODDS):
            framing = framing._replace(angle=framing.angle + (1 + int(turned.argmax())) * np.pi / 2)
        elif _odds_of_both(finder_odds, look.odds) < HOPELESS_ODDS:
            return None
        elif np.abs(look.facts[Facts.STEP]).max() < SETTLED:
            break
        else:
            framing = look.better_framing
    return look


def expected_iou(chances: Picture, mask: Picture) -> float:
    """The IoU that `mask` can be expected to have, if `chances` has each pixel's chance of being face."""
    pixels = cv2.countNonZero(mask.view(np.uint8))
    hits = pixels * cv2.mean(chances, mask.view(np.uint8))[0]
    return float(hits / max(pixels + cv2.sumElems(chances)[0] - hits, 1))


def chance(logits: Picture) -> Picture:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))
