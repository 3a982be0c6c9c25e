"""What a network should answer for one picture, and how wrong an answer is.

The finder network searches a mosaic, which holds a frame at several sizes, and answers once for each cell of
4x4 pixels. The outliner network masks the face in a close-up, a small upright picture of one face.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from thermoseg.segmentation.pretrained.views import (
    CLOSE_UP,
    FACE_WIDTH,
    FINDABLE,
    STRIDE,
    USUAL_WIDTH,
    Facts,
    Framing,
    Picture,
    pyramid,
)
from thermoseg.segmentation.standard_face import POINTS
from thermoseg.segmentation.training.networks import Finder, Outliner

HALF_CLOSE_UP = (CLOSE_UP[0] // 2, CLOSE_UP[1] // 2)
# How much each of the outliner's facts counts in the loss
_ODDS_WEIGHTS = np.zeros(Facts.COUNT, np.float32)
_ODDS_WEIGHTS[Facts.FACE], _ODDS_WEIGHTS[Facts.SEEN], _ODDS_WEIGHTS[Facts.TURNED] = 0.55, 0.018, 0.05
_SIZE_WEIGHTS = np.zeros(Facts.COUNT, np.float32)
_SIZE_WEIGHTS[Facts.STEP], _SIZE_WEIGHTS[Facts.POSE] = 0.045, 0.04


def facts_of(is_face: float) -> Picture:
    """Return the `Facts` that the outliner should answer, given only `is_face`.

    That is 1 for a close-up of an upright face, and 0 for one of no face. Facts not yet known are NaN.
    """
    facts = np.full(Facts.COUNT, np.nan, np.float32)
    facts[Facts.FACE] = is_face
    facts[Facts.TURNED] = 0
    return facts


class CloseUp(NamedTuple):
    """An example of a face, for the outliner. What is not known is NaN, and teaches nothing."""

    picture: Picture
    facts: Picture
    face: Picture  # each pixel's share of face
    counted: Picture  # 0 past the frame's edge
    places: Picture = np.full((2, *HALF_CLOSE_UP), np.nan)  # x and y on the standard face, in `PLACE_UNIT`
    points: Picture = np.full((len(POINTS), 2), np.nan)


class Decoy(NamedTuple):
    """An example without an upright face, for the outliner. In a batch, decoys follow the close-ups."""

    picture: Picture
    facts: Picture


class Mosaic(NamedTuple):
    """An example for the finder."""

    picture: Picture
    wanted: Picture  # 1 in the cells that should report a face
    unwanted: Picture  # how much it matters that a cell reports none
    near: Picture  # how much it matters that it gets `framings` right
    framings: Picture


def mosaic_of(picture: Picture, faces: list[Framing], doubtful: list[Framing]) -> Mosaic:
    """Make an example for the finder: a picture's `pyramid`, with the answers for its `faces`.

    The finder is neither rewarded nor punished for reporting a `doubtful` face, or a face whose size is a
    little outside the range of a level of the pyramid.
    """
    mosaic, levels = pyramid(picture)
    shape = mosaic.shape[0] // STRIDE, mosaic.shape[1] // STRIDE
    wanted, unwanted, near = np.zeros((3, *shape), np.float32)
    framings = np.zeros((5, *shape), np.float32)
    for level in levels:
        cells, zoom = level.cells, np.divide(level[2:], picture.shape)
        rows, columns = np.indices(wanted[cells].shape)
        unwanted[cells] = 1
        for face in [*doubtful, *faces]:
            width = face.scale * FACE_WIDTH * zoom[0]
            if width > 1.5 * FINDABLE[1] or (width < FINDABLE[0] / 1.5 and level is not levels[0]):
                continue
            y, x = (np.array([face.y, face.x]) + 0.5) * zoom / STRIDE - 0.5
            # A face whose middle lies outside the frame is reported by the nearest cell.
            distance = np.hypot(rows - np.clip(y, 0, rows.max()), columns - np.clip(x, 0, columns.max()))
            if face in doubtful or not FINDABLE[0] <= width <= FINDABLE[1]:
                unwanted[cells] *= distance > 1.2 + 0.3 * width / STRIDE
                continue
            wanted[cells][distance < 0.72] = 1
            unwanted[cells] *= np.clip(distance - 0.9, 0, 1) ** 2
            closeness = np.clip(1.8 - distance, 0, 1)
            closest = closeness > near[cells]
            near[cells][closest] = closeness[closest]
            answers = (
                x - columns,
                y - rows,
                np.log(width / USUAL_WIDTH),
                np.sin(face.angle),
                np.cos(face.angle),
            )
            for plane, answer in zip(framings, answers, strict=True):
                np.copyto(plane[cells], answer, where=closest)
    return Mosaic(mosaic, wanted, unwanted, near, framings)


def finder_loss(network: Finder, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Return the finder's loss on a batch of `Mosaic`s, and its log-odds of a face in each cell.

    One term is for missed and invented faces. It is a focal loss (Lin and others, 2017), since nearly every
    cell is empty. The other is for errors in the faces' places, widths and angles.
    """
    cells = network(batch["picture"])[0].float()
    logits, framings = cells[:, 0], cells[:, 1:]
    chance = logits.sigmoid().detach()
    missed = batch["wanted"] * (1 - chance) * functional.softplus(-logits)
    invented = batch["unwanted"] * chance * functional.softplus(logits)
    errors = functional.smooth_l1_loss(framings, batch["framings"], reduction="none", beta=0.1)
    errors = errors * errors.new_tensor([0.5, 0.5, 1.5, 0.8, 0.8])[:, None, None]
    placing = (errors.sum(1) * batch["near"]).sum() / (batch["near"].sum() + 1)
    return (missed + invented).sum() / (batch["wanted"].sum() + 1) + placing, logits.detach()


def outliner_loss(network: Outliner, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Return the outliner's loss on a batch, and its log-odds of a face in each picture."""
    *features, facts = network.encode(batch["picture"])
    outputs = network.decode(*(each[: len(batch["face"])] for each in features))
    face, points, places, facts = (each.float().contiguous() for each in (*outputs, facts.flatten(1)))
    loss = _mask_loss(face[:, 0], batch["face"], batch["counted"])
    loss += 1.3 * _place_loss(places, batch["places"])

    seen = batch["facts"][: len(face), Facts.SEEN].nan_to_num()
    weights = (0.2 + 0.8 * seen) * batch["points"][..., 0].isfinite()
    loss += 0.03 * (weights * _point_loss(points, batch["points"].nan_to_num())).mean()

    told = batch["facts"].nan_to_num()
    odds_errors = functional.binary_cross_entropy_with_logits(facts, told, reduction="none")
    size_errors = functional.smooth_l1_loss(facts, told, reduction="none", beta=0.2)
    errors = odds_errors * facts.new_tensor(_ODDS_WEIGHTS) + size_errors * facts.new_tensor(_SIZE_WEIGHTS)
    return loss + (errors * batch["facts"].isfinite()).sum(1).mean(), facts[:, Facts.FACE].detach()


def _mask_loss(logits: Tensor, truth: Tensor, counted: Tensor) -> Tensor:
    """Cross-entropy, and a Dice term under which a small area counts as much as a large one."""
    chance, truth = logits.sigmoid() * counted, truth * counted
    dice = (2 * (chance * truth).sum((1, 2)) + 200) / ((chance + truth).sum((1, 2)) + 200)
    return 1.5 * functional.binary_cross_entropy_with_logits(logits, truth, counted) + 0.75 * (
        1 - dice.mean()
    )


def _place_loss(places: Tensor, truth: Tensor) -> Tensor:
    """The mean error of the skin's predicted places on the standard face. Those near the nose count most."""
    known, truth = truth[:, 0].isfinite(), truth.nan_to_num()
    from_the_nose = truth[:, 0] ** 2 + (truth[:, 1] - 0.5) ** 2
    weights = known * (0.4 + torch.exp(-from_the_nose))
    places = functional.interpolate(places, scale_factor=2, mode="bilinear")
    errors = functional.smooth_l1_loss(places, truth, reduction="none", beta=0.03).mean(1)
    return (errors * weights).sum() / (weights.sum() + 1)


def _point_loss(logits: Tensor, points: Tensor) -> Tensor:
    """Return the loss for each point, such as the nose's tip, of each close-up.

    `logits` has a map for each point, at half the close-up's size. The loss is its cross-entropy against a
    small bell curve round the true (x, y) in `points`.
    """
    across, down = (
        (
            -(((2 * torch.arange(size, device=logits.device) + 0.5 - points[..., axis, None]) / 2) ** 2)
        ).softmax(-1)
        for axis, size in enumerate(logits.shape[:1:-1])
    )
    bell = down[..., :, None] * across[..., None, :]
    return -(bell.flatten(2) * logits.flatten(2).log_softmax(-1)).sum(-1)
