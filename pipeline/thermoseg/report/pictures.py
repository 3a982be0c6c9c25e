"""The figures that show faces, from the thumbnails that the workers drew."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from thermoseg.report.charts import Tile, contact_sheet
from thermoseg.report.colours import GREY
from thermoseg.report.page_items import Figure, ShownDataset
from thermoseg.report.temperatures import REGION_KEY
from thermoseg.stages.illustrate.highlights import DOUBTFUL, WORST
from thermoseg.stages.illustrate.sheets import ThumbnailSheet
from thermoseg.stages.illustrate.stage import (
    ADVISED,
    CROPS,
    DISPUTED,
    EXAMPLES,
    REGIONS,
    choose_sheets,
)
from thermoseg.stages.illustrate.thumbnails import EXTRA, MISSED, as_data_url

COLOURS = [f"#{bytes(colour).hex()}" for colour in (EXTRA, MISSED, (235, 235, 235))]
MEANINGS = {
    "errors": ("false positive: not face", "false negative: missed face", "face, found"),
    "votes": ("face, against the majority", "not face, against the majority", "face, with the majority"),
}
KEYS = {drawing: list(zip(meanings, COLOURS, strict=True)) for drawing, meanings in MEANINGS.items()}


class Pictures:
    """Makes one dataset's figures that show faces.

    Each call yields nothing if the run has no thumbnails for its figure, or if the report is anonymous, which
    means that it may show no face.
    """

    def __init__(self, shown: ShownDataset) -> None:
        self.shown = shown

    @cached_property
    def sheets(self) -> dict[str, ThumbnailSheet]:
        """Which frames and masks the workers drew for each figure, by purpose. Empty if anonymous."""
        return {} if self.shown.anonymous else choose_sheets(self.shown.view)

    def examples(self) -> Iterator[Figure]:
        """A few frames in rows, with a column for each method's mask."""
        if sheet := self.sheets.get(EXAMPLES):
            kind = "test frame" if sheet.style == "errors" else "frame"
            caption = f"Each row is a {kind}, picked by its hash and not by its result. " + (
                "The less colour in a column, the better its method."
                if sheet.style == "errors"
                else "Each method's mask is outlined, and the rest is dimmed."
            )
            yield self._frames_by_methods(EXAMPLES, "Frames against methods", caption)

    def advised(self) -> Iterator[Figure]:
        """Two figures of the recommended method's masks: on a few varied frames, and on the least sure."""
        captions = {
            ADVISED: ("The masks of {}", "Frames picked by their hashes, and not by their results."),
            DOUBTFUL: (
                "Where {} is least sure",
                "The lowest confidence first. If these are right, the rest likely are.",
            ),
        }
        for purpose, (title, caption) in captions.items():
            if sheet := self.sheets.get(purpose):
                (method,), (rows, aspect) = sheet.masks, self._read_thumbnails(purpose)
                confidences = [score["confidence"] for score in self.shown.stored_facts(purpose)["scores"][0]]
                facts = zip(rows, self.shown.frame_names(sheet.frames), confidences, strict=True)
                tiles = [Tile(row[-1], [name, f"confidence {value:.2f}"]) for row, name, value in facts]
                svg = contact_sheet([tiles[at : at + 6] for at in range(0, len(tiles), 6)], aspect, width=178)
                yield Figure(purpose, title.format(method), svg, caption, wide=True)

    def regions(self) -> Iterator[Figure]:
        """A few faces, with the regions in which temperatures are measured."""
        if sheet := self.sheets.get(REGIONS):
            rows, names = self._read_thumbnails(REGIONS)[0], self.shown.frame_names(sheet.frames)
            tiles = [Tile(url, [name]) for (url,), name in zip(rows, names, strict=True)]
            svg = contact_sheet([tiles], 1, key=REGION_KEY, width=178)
            caption = (
                "Where the values are taken, in the largest face of a few frames that were picked by hash."
            )
            yield Figure(REGIONS, "The regions", svg, caption, wide=True)

    def disputed(self) -> Iterator[Figure]:
        """A figure of the frames most worth labelling, with where each method departs from the majority."""
        if DISPUTED in self.sheets:
            caption = (
                "The first frames to label. Colour marks where a method departs from the majority, which "
                "need not be right."
            )
            yield self._frames_by_methods(DISPUTED, "Where the methods disagree", caption)

    def worst(self) -> Iterator[Figure]:
        """A row for each method, with the test frames on which the method's E1 is highest."""
        shown, rows, aspect = self.shown, {}, 1.0
        for method in shown.ranked:
            if sheet := self.sheets.get(WORST + method):
                tiles, aspect = self._read_thumbnails(WORST + method)
                facts = zip(
                    tiles, shown.frame_names(sheet.frames), self._error_captions(WORST + method), strict=True
                )
                rows[method] = [Tile(row[-1], [name, errors[-1]]) for row, name, errors in facts]
        if rows:
            beside = [(method, shown.styles[method].colour) for method in rows]
            svg = contact_sheet(list(rows.values()), aspect, beside=beside, key=KEYS["errors"], width=172)
            caption = (
                "Each row holds one method's test frames of highest E1, worst first, leaving aside failed "
                "and missing masks. A frame that turns up in every row may have a faulty reference."
            )
            yield Figure("worst", "Each method's worst frames", svg, caption, wide=True)

    def crops(self) -> Iterator[Figure]:
        """The pictures that SIFT verification works on, with a row for each kind of crop."""
        if purposes := [purpose for purpose in self.sheets if purpose.startswith(CROPS)]:
            rows = [[Tile(url) for (url,) in self._read_thumbnails(purpose)[0]] for purpose in purposes]
            beside = [(purpose.removeprefix(CROPS), GREY) for purpose in purposes]
            caption = (
                "What SIFT is given: a few frames, cut for each modality with the masks that its row names."
            )
            yield Figure(
                "crops", "The crops", contact_sheet(rows, 1.2, beside=beside, width=128), caption, True
            )

    def eigenfaces(self) -> Iterator[Figure]:
        """The mean face and the first eigenfaces of the recognition stage."""
        shown = self.shown
        if shown.anonymous or "recognition" not in shown.view.record.derived:
            return
        tiles = []
        eigenfaces = shown.view.store.read(shown.stored_facts("recognition")["eigenfaces"], "faces")
        for at, face in enumerate(eigenfaces):
            if face.any():
                grey = 127.5 * (1 + face / np.abs(face).max()) if at else face
                tiles.append(
                    Tile(as_data_url(grey.astype(np.uint8)), [f"eigenface {at}" if at else "mean face"])
                )
        if tiles:
            masks = shown.figures["recognition"]["gallery"]
            caption = (
                f"The mean of the faces cut with the {masks} masks, and the directions in which they vary "
                "most. Mid-grey is no change."
            )
            rows = [tiles[at : at + 4] for at in range(0, len(tiles), 4)]
            yield Figure("eigenfaces", "Eigenfaces", contact_sheet(rows, 1, width=86), caption)

    def _frames_by_methods(self, purpose: str, title: str, caption: str) -> Figure:
        """A figure with a row for each frame: the frame itself, and then each method's mask."""
        shown, sheet = self.shown, self.sheets[purpose]
        tiles, aspect = self._read_thumbnails(purpose)
        rows = [
            [
                Tile(frame, [name]),
                *(Tile(url, [error]) for url, error in zip(urls, errors, strict=True)),
            ]
            for (frame, *urls), name, errors in zip(
                tiles, shown.frame_names(sheet.frames), self._error_captions(purpose), strict=True
            )
        ]
        above = [("frame", GREY), *((name, shown.styles[name].colour) for name in sheet.masks)]
        width = min(max(1100 // len(above) - 5, 104), 180)
        svg = contact_sheet(rows, aspect, above=above, key=KEYS.get(sheet.style, ()), width=width)
        return Figure(purpose, title, svg, caption, wide=True)

    def _error_captions(self, purpose: str) -> list[list[str]]:
        """A caption for each frame (row) and mask (column) of the sheet that is stored under `purpose`.

        A caption is the mask's E1, "failed" or "missing". It is "" for a mask without a score.
        """

        def caption(score: dict[str, Any]) -> str:
            if score["absent"]:
                return "missing" if score["missing"] else "failed"
            return f"E1 {score['e1']:.{self.shown.digits}f}" if "e1" in score else ""

        by_mask = self.shown.stored_facts(purpose)["scores"]
        frames = range(len(self.sheets[purpose].frames))
        return [[caption(scores[at]) if scores else "" for scores in by_mask] for at in frames]

    def _read_thumbnails(self, purpose: str) -> tuple[list[list[str]], float]:
        """The thumbnails that are stored under `purpose`, and their height divided by their width.

        The thumbnails are data URLs, in a list for each frame.
        """
        view = self.shown.view
        tiles = view.store.read(view.record.derived[purpose], "tiles")
        return tiles.tolist(), self.shown.stored_facts(purpose)["aspect"]
