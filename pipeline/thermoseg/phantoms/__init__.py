"""Synthetic thermograms with exact masks.

Each person is a model in three dimensions, so that proportions and vessels turn with the head, and the mask
is simply the facial skin that the camera can see. `sitters` are the demo's dataset, and `scenes` are what
`pretrained` learns from.
"""

from thermoseg.phantoms.sitters import Phantom, draw_phantom, write_dataset

__all__ = ["Phantom", "draw_phantom", "write_dataset"]
