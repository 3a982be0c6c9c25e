"""Assemble the report: one HTML file of bounded size, and a folder of its tables and figures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby
from pathlib import Path
from typing import BinaryIO

from markupsafe import Markup

from thermoseg.report import accuracy, listings, recognition, temperatures
from thermoseg.report.answer import DatasetAnswer, answer_for, dataset_facts
from thermoseg.report.colours import Style, styles_for
from thermoseg.report.experiments import cross_dataset_table
from thermoseg.report.health import finding_cards, gates_verdict, health_remarks
from thermoseg.report.markup import render
from thermoseg.report.own_files import OwnFiles
from thermoseg.report.page_items import Figure, PageItem, ShownDataset
from thermoseg.report.pictures import Pictures
from thermoseg.report.result_tables import run_tables
from thermoseg.report.study_answer import is_study
from thermoseg.report.table_files import as_csv, as_latex, slug
from thermoseg.report.tables import Table
from thermoseg.report.tuning import tuning
from thermoseg.results.runs import Results
from thermoseg.store.runs import Run, find_run, run_numbers

BUDGET = 7_000_000  # bytes of tables and figures; the bounded text around them takes the rest of 10 MB
MOST_DATASETS, MOST_ROWS, MOST_RUNS = 100, 40, 30
Sections = dict[str, Iterable[PageItem]]  # by heading
# By heading: groups of consecutive items that share a layout, each with the layout's name.
Rendered = dict[str, list[tuple[str, list[Markup]]]]


@dataclass
class Chapter:
    """The part of the page about one dataset, or about the whole run."""

    anchor: str  # the id that links point to
    title: str
    sections: Rendered
    left_out: int  # how many tables and figures did not fit on the page
    answer: DatasetAnswer | None = None
    facts: Sequence[str] = ()


def write_report(results: Results, file: BinaryIO, folder: Path) -> None:
    """Write the HTML page to `file`, and each table and figure to a file in `folder`.

    The page's links assume that `folder` lies beside the page. Files that an earlier report wrote there are
    replaced or deleted, unless the user has edited them.
    """
    run, options, store = results.run, results.job.report, results.store
    numbers = [number for number in run_numbers(store) if number < run.number][1 - MOST_RUNS :]
    runs = [*filter(None, store.map_requests(lambda number: find_run(store, number), numbers)), run]
    styles = styles_for(method for view in results.views.values() for method in view.methods)
    files = OwnFiles(folder)
    publisher = _Publisher(files, styles, BUDGET // (min(len(results.views), MOST_DATASETS) + 1))

    chapters = []
    for number, view in enumerate(results.views.values(), 1):
        shown = ShownDataset(
            view,
            styles,
            anonymous=not options.pictures,
            against=options.against,
            is_study=is_study(results.job, view),
        )
        sections = publisher.publish(_sections(shown, runs), f"{slug(view.name)}/", shown.title)
        if number <= MOST_DATASETS:
            chapters.append(
                Chapter(f"d{number}", shown.title, *sections, answer_for(shown), dataset_facts(shown))
            )
    whole = Chapter(
        "run",
        "The whole run",
        *publisher.publish({"": chain(cross_dataset_table(run), run_tables(run))}, "", ""),
    )
    files.sweep()
    page = render(
        "page.html",
        title=options.title or "Thermal face report",
        run=run,
        findings=finding_cards(results, anonymous=not options.pictures),
        remarks=health_remarks(run),
        gates=gates_verdict(run),
        chapters=[*chapters, whole] if len(chapters) == 1 else [whole, *chapters],
        unshown=len(results.views) - len(chapters),
        anonymous=not options.pictures,
        folder=folder.name,
    )
    file.write(page.encode())


def _sections(shown: ShownDataset, runs: list[Run]) -> Sections:
    """The tables, figures and remarks about one dataset, under their headings and in the page's order."""
    pictures, study = Pictures(shown), temperatures.StudySections(shown)
    of_the_study: Sections = {
        "Change by condition": study.changes(),
        "Over time": study.curves(),
        "Methods, for a paper": study.methods() if shown.is_study else (),
        "Temperatures": chain(temperatures.units(shown), pictures.regions(), study.tables()),
    }
    if shown.is_study and len(shown.view.methods) == 1 and not shown.ranked:
        return of_the_study | {"Skipped and failed": listings.faults(shown)}
    sections: Sections = {
        "The masks to use": chain(pictures.advised(), listings.to_check(shown)),
        "Segmentation": accuracy.accuracy(shown),
        "Tuning on the training frames": tuning(shown),
        "The masks": chain(pictures.examples(), pictures.worst()),
        "What to label": chain(pictures.disputed(), listings.to_label(shown)),
        **of_the_study,
        "Speed, training and trend": accuracy.behaviour(shown, runs),
        "By subject and tag": listings.breakdowns(shown),
        "Recognition": chain(recognition.recognition(shown), pictures.eigenfaces()),
        "Verification": chain(recognition.verification(shown), pictures.crops()),
        "Skipped and failed": listings.faults(shown),
    }
    # Without labels, the masks and their temperatures are what a run is for.
    first = () if shown.ranked else ("The masks to use", *of_the_study)
    first = tuple(of_the_study) if shown.is_study else first
    return {heading: sections[heading] for heading in first} | sections


@dataclass
class _Publisher:
    """Writes tables and figures to the report's folder, and renders as many as fit on the page."""

    files: OwnFiles
    styles: dict[str, Style]
    budget: int  # the bytes of HTML that each chapter may take

    def publish(self, sections: Sections, subfolder: str, title: str) -> tuple[Rendered, int]:
        """Write each table and figure to its files, and return the HTML of as many as fit in the budget.

        The smallest items are kept, and stay in their order. The second result is the number left out.
        `subfolder` begins each file's name. `title` is the dataset's, and is dropped from the start of the
        tables' titles on the page.
        """
        items = [(heading, item) for heading in sections for item in sections[heading]]
        rendered = [self._publish_item(item, subfolder, title) for _, item in items]
        sizes = [len(html.encode()) for html in rendered]
        room, kept = self.budget, []
        for at in sorted(range(len(items)), key=sizes.__getitem__):
            if (room := room - sizes[at]) >= 0:
                kept.append(at)
        fitting: Rendered = {}
        for (heading, layout), alike in groupby(
            sorted(kept), lambda at: (items[at][0], _layout(items[at][1]))
        ):
            fitting.setdefault(heading, []).append((layout, [rendered[at] for at in alike]))
        return fitting, len(items) - len(kept)

    def _publish_item(self, item: PageItem, subfolder: str, title: str) -> Markup:
        """Write the files of one table or figure, and return the item's HTML."""
        if isinstance(item, str):
            return Markup('<p class="note">{}</p>').format(item)
        stem = subfolder + item.name
        link = f"{self.files.output.name}/{stem}"
        if isinstance(item, Figure):
            self._write(f"{stem}.svg", item.svg)
            if item.points:
                self._write(f"{stem}.csv", as_csv(item.points))
            return render("item.html", item=item, stem=link)
        self._write(f"{stem}.csv", as_csv(item))
        table = _first_rows(item)
        cut = "" if table is item else f" (the first {MOST_ROWS} of {len(item.rows):,} rows)"
        self._write(f"{stem}.tex", as_latex(replace(table, title=table.title + cut), stem))
        # On the page the dataset's name is the chapter's heading, so the table's title can do without.
        short = table.title.removeprefix(f"{title}: ")
        return render(
            "item.html",
            item=table,
            stem=link,
            title=short[0].upper() + short[1:],
            words=table.holds_words(),
            styles=self.styles,
        )

    def _write(self, name: str, text: str) -> None:
        with self.files.writing(self.files.output / name) as file:
            file.write(text.encode(errors="replace"))


def _layout(item: PageItem) -> str:
    """The name of the CSS layout for an item: "tables", "charts" or "wide"."""
    if isinstance(item, Table):
        return "tables"
    return "charts" if isinstance(item, Figure) and not item.wide else "wide"


def _first_rows(table: Table) -> Table:
    """The table cut to `MOST_ROWS` rows, with a note that points to the CSV file if rows were cut."""
    if len(table.rows) <= MOST_ROWS:
        return table
    note = f"These are the first {MOST_ROWS} of the {len(table.rows):,} rows in the CSV file."
    return replace(table, rows=table.rows[:MOST_ROWS], notes=[*table.notes, note])
