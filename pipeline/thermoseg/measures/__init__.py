"""Numbers about masks and faces, computed from arrays alone.

- `MEASURES`, in this file, lists the measures of a mask against its reference. Tables, gates and outputs all
  follow from that list. `measure` defines the types, and `pixels` and `outlines` do the arithmetic.
- `intervals` gives confidence intervals, `ranking` ranks methods across datasets, and `curves` turns
  recognition scores into error rates.
- `faces`, `warmth` and `face_table` measure each face's temperatures, `scales` converts values to degrees,
  and `study` follows people through recordings.
"""

from thermoseg.measures.measure import Comparison, Measure
from thermoseg.measures.pixels import hd95


def outline_distance(pair: Comparison) -> float:
    """HD95 in pixels, or the frame's diagonal if only one of mask and reference is empty.

    The diagonal keeps a method from lowering its mean by giving up.
    """
    if pair.mask.any() != pair.reference.any():
        return pair.diagonal
    return hd95(pair.mask, pair.reference)


def temperature_error(pair: Comparison) -> float:
    """How far the frame's mean inside the mask is from that inside the reference, in the dataset's unit.

    An empty mask takes the whole frame's mean, which keeps a method from lowering its error by giving up.
    """
    mask = pair.mask if pair.mask.any() else ~pair.mask
    return abs(pair.scale.mean_under(pair.values, mask) - pair.frame.reference_mean)


MEASURES = {
    measure.name: measure
    for measure in (
        Measure("e1", version=1, compute=lambda pair: pair.rates["e1"], label="E1"),
        Measure("e2", version=1, compute=lambda pair: pair.rates["e2"], label="E2"),
        Measure("fpr", version=1, compute=lambda pair: pair.rates["fpr"], label="FPR"),
        Measure("fnr", version=1, compute=lambda pair: pair.rates["fnr"], label="FNR"),
        Measure("iou", version=1, compute=lambda pair: pair.rates["iou"], label="IoU", better="higher"),
        Measure("dice", version=1, compute=lambda pair: pair.rates["dice"], label="Dice", better="higher"),
        Measure("hd95", version=1, compute=outline_distance, label="HD95", unit="px", decimals=1),
        Measure(
            "temperature_error",
            version=1,
            compute=temperature_error,
            label="temp. error",
            unit="frames' own",
            decimals=2,
        ),
    )
}
