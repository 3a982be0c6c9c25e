"""What a network should answer for one picture, and how wrong an answer is."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from thermoseg.segmentation.pretrained.faces import POINTS, REGIONS
from thermoseg.segmentation.pretrained.views import (
    CLOSE_UP,
    FACE_WIDTH,
    FINDABLE,
    STRIDE,
    USUAL_WIDTH,
    Picture,
    Window,
    pyramid,
)


class CloseUp(NamedTuple):
    """An example for the outliner. What is not known is NaN, and teaches nothing."""

    picture: Picture
    face: Picture  # each pixel's share of face
    counted: Picture  # 0 past the frame's edge
    regions: Picture = np.full(CLOSE_UP, np.nan)  # numbered from 1
    points: Picture = np.full((len(POINTS), 2), np.nan)
    chances: Picture = np.full(1 + len(POINTS), np.nan)  # that there is a face, and that each point is seen
    step: Picture = np.full(4, np.nan)


class Sheet(NamedTuple):
    """An example for the finder."""

    picture: Picture
    wanted: Picture  # 1 in the cells that should report a face
    unwanted: Picture  # how much it matters that a cell reports none
    near: Picture  # how much it matters that it gets `windows` right
    windows: Picture


def sheet_of(picture: Picture, faces: list[Window], doubtful: list[Window]) -> Sheet:
    """The finder may report `doubtful` faces or not, like those of a size that another level is for."""
    sheet, levels = pyramid(picture)
    shape = sheet.shape[0] // STRIDE, sheet.shape[1] // STRIDE
    wanted, unwanted, near = np.zeros((3, *shape), np.float32)
    windows = np.zeros((5, *shape), np.float32)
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
            for plane, answer in zip(windows, answers, strict=True):
                np.copyto(plane[cells], answer, where=closest)
    return Sheet(sheet, wanted, unwanted, near, windows)


def finder_loss(outputs: list[Tensor], batch: dict[str, Tensor]) -> Tensor:
    """A focal loss (Lin and others, 2017), since nearly every cell is empty, and the windows' errors."""
    logits, windows = outputs[0][:, 0], outputs[0][:, 1:]
    chance = logits.sigmoid().detach()
    missed = batch["wanted"] * (1 - chance) * functional.softplus(-logits)
    invented = batch["unwanted"] * chance * functional.softplus(logits)
    errors = functional.smooth_l1_loss(windows, batch["windows"], reduction="none", beta=0.1)
    errors = errors * errors.new_tensor([0.5, 0.5, 1.5, 1, 0.5])[:, None, None]
    placing = (errors.sum(1) * batch["near"]).sum() / (batch["near"].sum() + 1)
    return (missed + invented).sum() / (batch["wanted"].sum() + 1) + placing


def outliner_loss(outputs: list[Tensor], batch: dict[str, Tensor]) -> Tensor:
    face, parts, facts = outputs
    chances, step = facts[:, :-4, 0, 0], facts[:, -4:, 0, 0]
    loss = _mask_loss(face[:, 0], batch["face"], batch["counted"], over=(1, 2))

    numbers = torch.arange(1, len(REGIONS) + 1, device=face.device)[:, None, None]
    regions = functional.avg_pool2d((batch["regions"][:, None] == numbers).float(), 2)
    known = (batch["counted"] * batch["regions"].isfinite())[:, None, ::2, ::2]
    loss += 0.15 * _mask_loss(parts[:, : len(REGIONS)], regions, known, over=(0, 2, 3))

    seen = batch["chances"][:, 1:].nan_to_num()
    weights = (0.2 + 0.8 * seen) * batch["points"][..., 0].isfinite()
    loss += 0.03 * (weights * _point_loss(parts[:, len(REGIONS) :], batch["points"].nan_to_num())).mean()

    told = batch["chances"]
    wrong = functional.binary_cross_entropy_with_logits(chances, told.nan_to_num(), reduction="none")
    loss += (wrong * told.isfinite() * wrong.new_tensor([0.4] + [0.06] * len(POINTS))).mean()
    astray = functional.smooth_l1_loss(step, batch["step"].nan_to_num(), reduction="none", beta=0.2)
    return loss + 0.1 * (astray * batch["step"].isfinite()).mean()


def _mask_loss(logits: Tensor, truth: Tensor, counted: Tensor, over: tuple[int, ...]) -> Tensor:
    """Cross-entropy, and a Dice term under which a small area counts as much as a large one."""
    chance, truth = logits.sigmoid() * counted, truth * counted
    dice = (2 * (chance * truth).sum(over) + 200) / ((chance + truth).sum(over) + 200)
    return functional.binary_cross_entropy_with_logits(logits, truth, counted) + 0.5 * (1 - dice.mean())


def _point_loss(logits: Tensor, points: Tensor) -> Tensor:
    """Cross-entropy against a small bell round each point, on the grid of half the size."""
    across, down = (
        (
            -(((2 * torch.arange(size, device=logits.device) + 0.5 - points[..., axis, None]) / 2) ** 2)
        ).softmax(-1)
        for axis, size in enumerate(logits.shape[:1:-1])
    )
    bell = down[..., :, None] * across[..., None, :]
    return -(bell.flatten(2) * logits.flatten(2).log_softmax(-1)).sum(-1)
