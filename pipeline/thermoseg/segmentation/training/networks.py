"""The two networks: the finder searches a frame for faces, and the outliner masks one face in a close-up.

Both are small U-Nets (Ronneberger, Fischer and Brox, 2015), whose skip connections are added and not
concatenated.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from thermoseg.segmentation.pretrained.views import CLOSE_UP, Facts
from thermoseg.segmentation.standard_face import POINTS


def _convolve(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _encoder(widths: Sequence[int], depths: Sequence[int]) -> nn.ModuleList:
    """Return a U-Net's stages on the way down, each with `widths` channels and `depths` residual blocks.

    Each stage halves the picture, the first too, so that no layer pays for the full size.
    """
    return nn.ModuleList(
        nn.Sequential(_convolve(a, b, 4 if a == 1 else 3, stride=2), *(_Residual(b) for _ in range(depth)))
        for (a, b), depth in zip(pairwise([1, *widths]), depths, strict=True)
    )


def _head(inputs: int, biases: Sequence[float]) -> nn.Conv2d:
    head = nn.Conv2d(inputs, len(biases), 1)
    head.bias = nn.Parameter(torch.tensor(biases))
    return head


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer = _convolve(width, width)
        nn.init.constant_(
            self.layer.get_parameter("1.weight"), 0.2
        )  # so that a new layer hardly disturbs a trained network

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layer(features)  # type: ignore[no-any-return]


class _Rise(nn.Module):
    """Doubles coarse features, and joins them with the encoder's of that size."""

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.up = nn.Sequential(_convolve(coarse, fine, 1), nn.Upsample(scale_factor=2))
        self.join = _convolve(fine, fine)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.join(self.up(coarse) + fine)  # type: ignore[no-any-return]


class Finder(nn.Module):
    """The network that searches for faces on a mosaic, a picture that holds a frame at several sizes.

    For each cell of 4x4 pixels it gives six numbers: the log-odds of a face, the face's offset in x and y,
    the log of its width against the usual one, and the sine and cosine of its angle.
    """

    OUTPUTS = ("cells",)

    def __init__(self) -> None:
        super().__init__()
        self.down = _encoder((16, 32, 48, 64), (0, 1, 2, 3))
        self.rise = _Rise(64, 48)
        self.head = nn.Sequential(_head(48, [-5.0] * 4 + [0.0] * 20), nn.PixelShuffle(2))

    def forward(self, picture: Tensor) -> tuple[Tensor]:
        eighth = self.down[2](self.down[1](self.down[0](picture)))
        return (self.head(self.rise(self.down[3](eighth), eighth)),)


class Outliner(nn.Module):
    """The network that takes a close-up, and describes the face in its middle.

    `face` has each pixel's log-odds of being face. `points` has a map for the nose's tip and for each inner
    eye corner, at half the size. `places` has x and y on the standard face, at a quarter of the size. `facts`
    holds what `Facts` lists.
    """

    OUTPUTS = ("face", "points", "places", "facts")

    def __init__(self) -> None:
        super().__init__()
        self.down = _encoder((16, 32, 64, 96), (0, 1, 2, 2))
        whole = nn.Conv2d(16, 96, (CLOSE_UP[0] // 16, CLOSE_UP[1] // 16))
        self.gist = nn.Sequential(_convolve(96, 16, 1), whole, nn.ReLU())
        self.context = nn.Conv2d(96, 96, 1)
        self.bottom = _Residual(96)
        self.rise = nn.ModuleList(_Rise(a, b) for a, b in pairwise((96, 64, 32, 16)))
        self.face = nn.Sequential(_head(16, [-1.0] * 4), nn.PixelShuffle(2))
        self.detail = _convolve(32, 48, 1)
        self.points = nn.Sequential(_head(48, [-4.0] * 4 * len(POINTS)), nn.PixelShuffle(2))
        self.rough_places = nn.Sequential(_head(64, [0.0] * 8), nn.PixelShuffle(2))
        self.fine_places = _head(48, [0.0] * 2)
        self.facts = _head(96, [0.0] * Facts.COUNT)

    def forward(self, picture: Tensor) -> tuple[Tensor, ...]:
        *features, facts = self.encode(picture)
        return *self.decode(*features), facts

    def encode(self, picture: Tensor) -> tuple[Tensor, ...]:
        """Return the four arrays of features that `decode` takes, and then the output `facts`.

        The two halves are separate so that training need not decode the pictures without a face.
        """
        half = self.down[0](picture)
        quarter = self.down[1](half)
        eighth = self.down[2](quarter)
        coarse = self.down[3](eighth)
        gist = self.gist(coarse)
        return half, quarter, eighth, coarse + self.context(gist), self.facts(gist)

    def decode(self, half: Tensor, quarter: Tensor, eighth: Tensor, coarse: Tensor) -> tuple[Tensor, ...]:
        eighth = self.rise[0](self.bottom(coarse), eighth)
        quarter = self.rise[1](eighth, quarter)
        detail = self.detail(quarter)
        places = self.rough_places(eighth) + self.fine_places(detail)
        return self.face(self.rise[2](quarter, half)), self.points(detail), places


Network = Finder | Outliner
