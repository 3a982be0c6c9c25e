"""The figures that Filipe and Alexandre (2014) published for their four databases."""

from collections.abc import Iterator
from typing import NamedTuple

from thermoseg.job.options import REFERENCE
from thermoseg.report.page_items import ShownDataset
from thermoseg.report.result_tables import LABELS
from thermoseg.report.tables import Cell, Table
from thermoseg.segmentation import PUBLISHED
from thermoseg.stages.evaluate.stage import figures_of_row


class Database(NamedTuple):
    """One of the four datasets of Filipe and Alexandre (2014), with the figures that they give for it."""

    name: str
    train: int  # the number of training frames
    test: int  # the number of test frames
    figures: dict[str, tuple[float, ...]]  # by measure: a value for each of PUBLISHED, then for the reference


DATABASES = {
    "und": Database(
        "UND",
        159,
        163,
        {
            "e1": (0.369, 0.118, 0.114, 0.077, 0.074),
            "e2": (0.376, 0.143, 0.093, 0.060, 0.063),
            "auc": (0.520, 0.520, 0.513, 0.556, 0.553, 0.802),
        },
    ),
    "terravic": Database(
        "Terravic",
        235,
        240,
        {
            "e1": (0.158, 0.095, 0.072, 0.069, 0.047),
            "e2": (0.179, 0.083, 0.069, 0.076, 0.057),
            "auc": (0.649, 0.527, 0.574, 0.626, 0.684, 0.708),
            "dec": (0.537, 0.127, 0.285, 0.514, 0.685, 0.831),
            "seconds_per_frame": (1.237, 4.554, 10.361, 0.038, 7.401),
        },
    ),
    "iris": Database(
        "IRIS",
        296,
        296,
        {
            "e1": (0.307, 0.181, 0.147, 0.125, 0.096),
            "e2": (0.451, 0.156, 0.161, 0.137, 0.104),
            "auc": (0.539, 0.569, 0.569, 0.605, 0.610, 0.630),
        },
    ),
    "fsu": Database(
        "FSU",
        40,
        194,
        {
            "e1": (0.292, 0.237, 0.188, 0.188, 0.146),
            "e2": (0.290, 0.239, 0.190, 0.189, 0.146),
            "auc": (0.588, 0.667, 0.636, 0.600, 0.642, 0.727),
        },
    ),
}


def beside_the_paper(shown: ShownDataset) -> Iterator[Table]:
    """The table of this run's figures beside those of Filipe and Alexandre (2014).

    Yields nothing unless the dataset is named like one of `DATABASES`, is not synthetic, and has masks from
    some method.
    """
    database = DATABASES.get(shown.view.name.lower())
    if database is None or shown.figures["synthetic"] or not shown.view.methods:
        return
    rows: list[list[Cell]] = []
    for at, name in enumerate([*PUBLISHED, REFERENCE]):
        rows.append([name])
        for measure, published in database.figures.items():
            rows[-1] += [
                figures_of_row(shown.figures, name).get(measure),
                published[at] if at < len(published) else None,
            ]
    labels = [LABELS.get(measure, "seconds") for measure in database.figures]
    header = ["method", *(f"{label} {whose}" for label in labels for whose in ("here", "paper"))]
    notes = [
        f"The columns marked 'paper' are Filipe and Alexandre's (2014), on their own {database.train} "
        f"training and {database.test} test frames of {database.name} and their own masks.",
        "This run has other frames and masks, so compare the order of the methods more than the digits.",
    ]
    if "seconds" in labels:
        notes.append("Their times are for MATLAB on a 2.5 GHz Core 2.")
    yield Table("paper", f"{shown.title}: beside the paper", header, rows, notes, {"seconds here": 5})
