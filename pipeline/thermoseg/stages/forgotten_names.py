"""Recognising forgotten names, of which the store keeps only hashes, in subjects, paths and jobs."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any
from unicodedata import normalize

import pandas as pd

from thermoseg.job.options import Dataset
from thermoseg.sources.location import Location
from thermoseg.store.runs import Removal, subject_key

MOST_WORDS = 8  # in a name
SHORTEST_IN_A_JOB = 3  # a shorter one is as likely to be part of a range, such as [1-9]
_WORD = re.compile(r"(?:[^\W\d_]|[\u0300-\u036f])+|\d+")  # letters with their accents, or digits
_STAND_IN = re.compile("forgotten[a-p]{24}")
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")  # so that no part of a stand-in passes for a name


def folded(name: str) -> str:
    """One spelling, whatever the letter case and the encoding of accents."""
    return normalize("NFC", name).casefold()


class ForgottenNames:
    """Those of a dataset, or of all datasets."""

    def __init__(self, removals: Iterable[Removal], dataset: str | None = None) -> None:
        self.keys = [
            (set(keys), set(removal.namesakes))
            for removal in removals
            if (keys := removal.subjects if dataset is None else removal.subjects_in(dataset))
        ]
        self.holds = cache(self._holds)

    def among(self, table: pd.DataFrame) -> pd.Series:
        """The rows whose subject is forgotten."""
        return table["subject"].isin(list(filter(self.holds, table["subject"].unique() if self.keys else ())))

    def found_in(self, text: str) -> Iterator[str]:
        """The parts of a path or a glob that spell a forgotten name, with any separator between its words."""
        for phrase in _phrases(text) if self.keys else ():
            words = _WORD.findall(phrase)
            separators = ("", " ", "_", "-", ".") if len(words) > 1 and not words[0].isdigit() else ()
            if any(map(self.holds, (phrase, *(separator.join(words) for separator in separators)))):
                yield phrase

    def hidden_in(self, job: dict[str, Any]) -> dict[str, Any]:
        """A job's record, with a stand-in for each name in its globs and patterns, and none in its title."""

        def hidden(value: Any, stand_in: Callable[[str], str] = _stand_in) -> Any:
            if not isinstance(value, str):
                return value and [hidden(each) for each in value]
            for name in sorted(set(self.found_in(value)), key=len, reverse=True):
                if len(name) >= SHORTEST_IN_A_JOB:
                    value = value.replace(name, stand_in(name))
            return value

        datasets = {
            name: dataset | {key: hidden(dataset[key]) for key in ("include", "exclude", "pattern")}
            for name, dataset in job["datasets"].items()
        }
        title = hidden(job["report"]["title"], lambda name: "(forgotten)")
        return job | {"datasets": datasets, "report": job["report"] | {"title": title}}

    def _holds(self, name: str) -> bool:
        spelt = set(map(subject_key, _spellings(name)))
        return any(spelt & keys and subject_key(name) not in namesakes for keys, namesakes in self.keys)


def with_names_restored(dataset: Dataset) -> Dataset:
    """A recorded dataset, whose globs and pattern choose the same files as before their names were hidden.

    The names are found again in the dataset's paths. One that no path holds could match nothing anyway.
    """
    wanted = _STAND_IN.findall(" ".join((*dataset.include, *dataset.exclude, dataset.pattern or "")))
    if not wanted:
        return dataset
    names: dict[str, str] = {}
    for batch in Location(dataset.path).batches():
        parts = {part for path in batch for part in path.split("/")}
        phrases = {phrase for part in parts for phrase in _phrases(part)}
        spelt = {_stand_in(spelling): spelling for phrase in phrases for spelling in _spellings(phrase)}
        names |= {key: spelt[key] for key in wanted if key in spelt}

    def restored(text: str) -> str:
        return _STAND_IN.sub(lambda found: names.get(found[0], found[0]), text)

    globs = {key: tuple(map(restored, getattr(dataset, key))) for key in ("include", "exclude")}
    return dataset.model_copy(update=globs | {"pattern": dataset.pattern and restored(dataset.pattern)})


def _stand_in(name: str) -> str:
    return "forgotten" + subject_key(name).translate(_AS_LETTERS)


def _spellings(name: str) -> set[str]:
    """Version 0.1 hashed a name only as it was written, so the likely ways to write it are tried too."""
    cases = {name, folded(name), name.lower(), name.upper(), name.title(), name.capitalize()}
    return cases | {normalize(form, case) for form in ("NFC", "NFD") for case in cases}


def _phrases(text: str) -> Iterator[str]:
    yield from text.split("/")
    words = list(_WORD.finditer(text))
    for at, first in enumerate(words):
        yield from (text[first.start() : last.end()] for last in words[at : at + MOST_WORDS])
