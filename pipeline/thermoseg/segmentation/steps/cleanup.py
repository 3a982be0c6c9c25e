"""Method 2's last step, which picks the face out of the warm regions that the active contour found.

The paper, by Filipe and Alexandre (2014), calls this step FPIBI.
"""

from thermoseg.segmentation.method import Frame, Step
from thermoseg.segmentation.steps.bitmap import Bitmap, Footprint, disk, square
from thermoseg.segmentation.steps.parameters import Cleanup
from thermoseg.segmentation.steps.sizing import length_scale


def _scaled_squares(dilate: int, erode: int, scale: float) -> tuple[Footprint, Footprint]:
    """The footprints of a dilation and of the erosion after it, for a frame of `scale` times the usual size.

    `dilate` and `erode` are the squares' sides at the usual size. The erosion is sized so that the net move
    of each side of an outline scales with the frame. Scaling and rounding each square on its own would shift
    or swell the face.
    """
    up, down = (int(reach * scale + 0.5) for reach in (dilate // 2, (dilate - 1) // 2))
    from_below = down + round((erode // 2 - (dilate - 1) // 2) * scale)
    from_above = up + round(((erode - 1) // 2 - dilate // 2) * scale)
    return square(up, down), square(max(from_below, 0), max(from_above, 0))


def isolate_face(
    frame: Frame, warm: Bitmap, centre: tuple[int, int], params: Cleanup, steps: list[Step] | None = None
) -> Bitmap:
    """Return the filled outline of `warm` that surrounds `centre` (y, x), less the lenses of spectacles.

    If no outline surrounds the centre, the nearest long one is taken. `frame` sets the scale of all lengths,
    and is the background of the pictures that are appended to `steps`, if that is a list.

    The paper traces outlines with Canny's detector. Here an outline is a region's outermost pixels, which can
    leave the mask one pixel smaller all round.
    """
    scale = length_scale(frame.shape)
    grow, trim = _scaled_squares(params.dilate, params.erode, scale)
    thicken, thin = _scaled_squares(params.outline_dilate, params.filled_erode, scale)
    joined = warm.dilate(grow).erode(trim)
    interior = joined.erode(disk(1)) - joined.border()
    outlines = (joined - interior).dilate(thicken)
    filled = outlines.fill()
    if centre in filled:
        filled = filled.component_at(centre)
    else:
        filled = outlines.nearest(centre, params.fallback_length).fill()
    filled = filled.erode(thin)
    spectacles = (filled - joined).open(disk(params.spectacle_radius * scale))
    if steps is not None:
        steps.append(Step("Outlines", frame, outlines.to_mask()))
        steps.append(Step("Chosen outline, filled", frame, filled.to_mask()))
        steps.append(Step("Spectacles", frame, spectacles.to_mask()))
    return filled - spectacles
