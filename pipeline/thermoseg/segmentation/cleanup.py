"""Method 2's last stage, which picks the face out of the contour's warm regions (FPIBI in the paper)."""

from thermoseg.segmentation.bitmap import Bitmap, disk, square
from thermoseg.segmentation.method import Frame, Step
from thermoseg.segmentation.parameters import Cleanup
from thermoseg.segmentation.sizing import scale_of


def isolate_face(
    frame: Frame, warm: Bitmap, centre: tuple[int, int], params: Cleanup, steps: list[Step] | None = None
) -> Bitmap:
    """The paper traces outlines with Canny; here they are a region's outermost pixels."""
    scale = scale_of(frame.shape)
    joined = warm.dilate(square(round(params.dilate * scale))).erode(square(round(params.erode * scale)))
    interior = joined.erode(disk(1)) - joined.border()
    outlines = (joined - interior).dilate(square(round(params.outline_dilate * scale)))
    filled = outlines.fill()
    if centre in filled:
        filled = filled.component_at(centre)
    else:
        filled = outlines.nearest(centre, params.fallback_length).fill()
    filled = filled.erode(square(round(params.filled_erode * scale)))
    spectacles = (filled - joined).open(disk(params.spectacle_radius * scale))
    if steps is not None:
        steps.append(Step("Outlines", frame, outlines.to_mask()))
        steps.append(Step("Chosen outline, filled", frame, filled.to_mask()))
        steps.append(Step("Spectacles", frame, spectacles.to_mask()))
    return filled - spectacles
