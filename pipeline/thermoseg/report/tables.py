"""The `Table` that the terminal, the page, CSV and LaTeX all show, and the formatting of a table's cells."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

Cell = str | float | int | None


@dataclass(frozen=True)
class Table:
    """A titled table of raw values, which is not yet formatted for any medium."""

    name: str  # the stem of the table's CSV and LaTeX files
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()  # sentences that are shown under the table
    # The decimals of a column by its header; 3 for a column that is not named.
    digits: dict[str, int] = field(default_factory=dict)
    best: frozenset[tuple[int, int]] = frozenset()  # the row and column of each cell to set in bold
    folded: bool = False  # whether the page hides the rows until the title is clicked

    def holds_words(self) -> list[bool]:
        """For each column, whether any cell is text. Such a column is aligned to the left."""
        return [any(isinstance(row[at], str) for row in self.rows) for at in range(len(self.header))]

    def without_empty_columns(self) -> "Table":
        """The table without the columns in which every cell is None."""
        kept = [at for at in range(len(self.header)) if any(row[at] is not None for row in self.rows)]
        return replace(
            self,
            header=[self.header[at] for at in kept],
            rows=[[row[at] for at in kept] for row in self.rows],
            best=frozenset((row, kept.index(at)) for row, at in self.best),
        )

    def texts(self) -> Iterator[list[str]]:
        """Each row with its cells formatted as text."""
        for row in self.rows:
            yield [
                format_cell(cell, self.digits.get(name, 3))
                for name, cell in zip(self.header, row, strict=True)
            ]


def format_cell(cell: Cell, digits: int = 3) -> str:
    """A cell as text: a float with `digits` decimals, and a dash for None."""
    if isinstance(cell, float):
        return f"{cell:.{digits}f}"
    return "-" if cell is None else str(cell)


def decimals_needed(values: Iterable[float | None]) -> int:
    """The number of decimals, from 3 to 6, that shows two significant digits of each value.

    With fixed decimals, the errors of all good methods would look alike.
    """
    return min(max([3, *(1 - math.floor(math.log10(value)) for value in values if value)]), 6)
