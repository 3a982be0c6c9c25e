"""Tables as CSV and LaTeX, and the names of the report's files."""

import csv
import io
import re

from thermoseg.report.markup import printable
from thermoseg.report.tables import Table
from thermoseg.stages.csv_encoding import escape_formula
from thermoseg.store.keys import key_of

_LATEX = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*`"}  # after a line break, or in a ligature, these would act
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def slug(name: str) -> str:
    """Turn any name into a safe file name that no other name gets, even where case is ignored.

    A name that had to be altered ends in a dot and a hash, and no unaltered name has a dot.
    """
    plain = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:40] or "x"
    return name if plain == name else f"{plain}.{key_of(name)[:12]}"


def as_csv(table: Table) -> str:
    """A table as CSV text, with unrounded numbers.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    text = io.StringIO()
    csv.writer(text).writerows(map(escape_formula, row) for row in [table.header, *table.rows])
    return text.getvalue()


def as_latex(table: Table, label: str) -> str:
    """A table as a LaTeX `table` environment, which shrinks if it is wider than the text.

    The table's notes speak to the user, and not to the user's readers, so the notes follow as comments.
    """

    def cell(row: int, column: int, text: str) -> str:
        if isinstance(value := table.rows[row][column], str):
            return _escape_latex(text)
        number = "--" if value is None else text.replace("-", "$-$")
        return rf"\textbf{{{number}}}" if (row, column) in table.best else number

    body = [
        " & ".join(cell(row, column, text) for column, text in enumerate(texts)) + r" \\"
        for row, texts in enumerate(table.texts())
    ]
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escape_latex(table.title)}.}}\label{{tab:{label}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join('l' if words else 'r' for words in table.holds_words())}}}",
        r"\toprule",
        " & ".join(map(_escape_latex, table.header)) + r" \\",
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
        *(f"% {_escape_latex(note)}" for note in table.notes),
    ]
    return "\n".join(lines) + "\n"


def _escape_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX))
