"""The palettes of false-colour thermograms.

A table is one version of a palette: 256 RGB rows from cold to hot. One name may stand for several tables.
"""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from thermoseg.sources.formats.base import Pixels

# The palettes that "auto" tries. The others run either way, or a photograph could pass for one.
RECOGNISED = (
    *("iron", "rainbow", "jet", "turbo", "hot", "inferno", "magma", "plasma", "viridis", "cividis"),
    *("parula", "spectral"),
)

# Programs and cameras differ on what a name means, so a name stands for several tables.
_MATPLOTLIB = {
    "iron": ("gnuplot",),
    "parula": (),
    "rainbow": ("rainbow", "gist_rainbow_r"),
    "hot": ("hot", "afmhot", "gist_heat"),
    "spectral": ("nipy_spectral",),
}
_OPENCV = {
    "jet": cv2.COLORMAP_JET,
    "hot": cv2.COLORMAP_HOT,
    "parula": cv2.COLORMAP_PARULA,
    "rainbow": cv2.COLORMAP_RAINBOW,
}
_KNOTS = {
    "iron": (
        "000000 00005a 1b0080 420095 68009b 8b009d ab0099 bf0692 ce177f db2e59 e44a1c ec6005 f37400 f88e00 "
        "fdac00 fec700 ffdd17 ffef66 fffff9",  # FLIR's
        "000000 0100a5 4900dc 9200d2 b80079 d93923 fc7500 ffaf00 ffea00 ffff62 ffffff",  # near ImageJ's Fire
        "000000 800080 ff0000 ffff00 ffffff",
        "000000 000080 800080 ff0000 ff8000 ffff00 ffffff",
    ),
    "rainbow": (
        "01034a 001c6a 003d9a 005acb 0073de 0a90a6 48ad36 97c805 d7d603 f2cb09 fea515 ff5d28 fb1c3e f8375e "
        "fd8280 ffcbaf ffe9d0",  # FLIR's
        "0000ff 00ffff 00ff00 ffff00 ff0000",
        "000000 0000ff 00ffff 00ff00 ffff00 ff0000 ffffff",
    ),
}
# The stock palette of Lepton's sample programs, by level: white to black, and then iron.
_IRONBLACK = {
    0: (255, 255, 255),
    127: (0, 0, 0),
    128: (0, 0, 9),
    143: (31, 0, 118),
    160: (116, 1, 136),
    175: (186, 7, 141),
    191: (223, 55, 59),
    192: (224, 57, 49),
    207: (238, 109, 12),
    223: (247, 171, 13),
    238: (255, 224, 30),
    239: (255, 227, 39),
    254: (255, 253, 235),
    255: (255, 255, 24),  # a slip that the programs share
}
_IRON_GAINS = (0.85, 1.2)  # other makers' irons, and screen captures, are FLIR's made duller or more vivid


def _interpolate_table(colours: Sequence[str]) -> Pixels:
    """Return 256 colours that run evenly through some colours written in hex."""
    knots = np.array([list(bytes.fromhex(colour.removeprefix("#"))) for colour in colours])
    places = np.linspace(0, len(knots) - 1, 256)
    channels = [np.interp(places, np.arange(len(knots)), channel) for channel in knots.T]
    return np.stack(channels, axis=1).round().astype(np.uint8)


def _ironblack_table() -> Pixels:
    channels = [
        np.interp(np.arange(256), list(_IRONBLACK), channel)
        for channel in np.transpose([*_IRONBLACK.values()])
    ]
    return np.stack(channels, axis=1).round().astype(np.uint8)


def _tables_named(name: str) -> list[Pixels]:
    """Return every table that programs and cameras mean by a palette's name."""
    if name == "ironblack":
        return [_ironblack_table()]
    from matplotlib import colormaps

    levels = np.arange(256, dtype=np.uint8)
    tables: list[Pixels] = [_interpolate_table(knots.split()) for knots in _KNOTS.get(name, ())]
    tables += [colormaps[variant](levels, bytes=True)[:, :3] for variant in _MATPLOTLIB.get(name, (name,))]
    if name == "iron":
        tables += [(tables[0] * gain).clip(0, 255).astype(np.uint8) for gain in _IRON_GAINS]
    if name in _OPENCV:
        tables.append(cv2.applyColorMap(levels[:, None], _OPENCV[name])[:, 0, ::-1])
    return tables


@cache
def palette_tables(palette: str | tuple[str, ...]) -> Pixels:
    """Return the tables that a `palette` setting allows, as RGB with the shape (table, 256, 3)."""
    if isinstance(palette, tuple):
        return _interpolate_table(palette)[None]
    return np.stack(
        [table for name in (RECOGNISED if palette == "auto" else [palette]) for table in _tables_named(name)]
    )
