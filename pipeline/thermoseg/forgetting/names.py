"""Recognising forgotten names, of which the store keeps only hashes, in subjects, paths and jobs."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any
from unicodedata import normalize

import pandas as pd

from thermoseg.forgetting.folders import folder_key
from thermoseg.job.options import Dataset
from thermoseg.sources.filesystems.location import Location
from thermoseg.store.runs import Removal, subject_key

MOST_WORDS = 8  # in a name that is still recognised
INNER_LENGTHS = range(3, 25)  # of a name that is found even in the middle of a word
LETTERS_AT_AN_END = 2  # so short a name is found at the start or the end of a word
SHORTEST_IN_A_JOB = 3  # a shorter one is as likely to be part of a range, such as [1-9]
_WORD = re.compile(r"(?:[^\W\d_]|[\u0300-\u036f])+|\d+")  # letters with their accents, or digits
_GROUP_NAME = re.compile(r"(\(\?P<\w+>)")
_STAND_IN = re.compile("forgotten[a-p]{24}")
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")  # so that no part of a stand-in passes for a name


def folded(name: str) -> str:
    """A name in one spelling, whatever its letter case and however its accents are encoded."""
    return normalize("NFC", name).casefold()


class ForgottenNames:
    """The names that were forgotten in one dataset, or in all datasets if none is given.

    Only hashes of the names are known, so a text is searched by hashing each part that could be a name.
    `is_forgotten(name)` tests one whole name.
    """

    def __init__(self, removals: Sequence[Removal], dataset: str | None = None) -> None:
        # For each removal: the hashes of its names, and of other people's names that differ only in case.
        self.keys = [
            (set(keys), set(removal.namesakes))
            for removal in removals
            if (keys := removal.subjects if dataset is None else removal.subjects_in(dataset))
        ]
        self.former_tops = {key for removal in removals for key in removal.former_tops}
        self.is_forgotten, self._is_name = cache(self._is_forgotten), cache(self._spells_name)

    def match_rows(self, table: pd.DataFrame) -> pd.Series:
        """Whether each row of a table, with a `path` and a `subject`, is a forgotten person's."""
        names = table["subject"].unique() if self.keys else ()
        is_forgotten = table["subject"].isin(list(filter(self.is_forgotten, names)))
        if self.keys and self.former_tops:
            folders = [path.rpartition("/")[0] for path in table["path"]]
            in_forgotten_folder = map(cache(self._was_forgotten_folder), folders, table["subject"])
            is_forgotten |= pd.Series(in_forgotten_folder, table.index, bool)
        return is_forgotten

    def find_in(self, text: str) -> Iterator[str]:
        """The parts of a path or a glob that spell a forgotten name, with any separator between its words."""
        for phrase in _phrases(_STAND_IN.sub("/", text)) if self.keys else ():
            if self._is_name(phrase):
                yield phrase

    def hide_in_job(self, job: dict[str, Any]) -> dict[str, Any]:
        """A copy of a job's settings, as a run records them, with forgotten names hidden.

        A name in a glob or a pattern becomes a placeholder, which `with_names_restored` can turn back. A name
        in the report's title becomes "(forgotten)". Names shorter than `SHORTEST_IN_A_JOB` stay.
        """

        def hidden(value: Any, stand_in: Callable[[str], str] = _stand_in) -> Any:
            if not isinstance(value, str):
                return value and [hidden(each) for each in value]
            for name in sorted(set(self.find_in(value)), key=len, reverse=True):
                if len(name) >= SHORTEST_IN_A_JOB:
                    # The names of a pattern's groups stay: forgetting Min must not rename (?P<minutes>...).
                    parts = _GROUP_NAME.split(value)
                    parts[::2] = [part.replace(name, stand_in(name)) for part in parts[::2]]
                    value = "".join(parts)
            return value

        datasets = {
            name: dataset | {key: hidden(dataset[key]) for key in ("include", "exclude", "pattern")}
            for name, dataset in job["datasets"].items()
        }
        title = hidden(job["report"]["title"], lambda name: "(forgotten)")
        return job | {"datasets": datasets, "report": job["report"] | {"title": title}}

    def _spells_name(self, phrase: str) -> bool:
        """Whether a phrase is a forgotten name, as it stands or with another separator between its words."""
        spellings = {phrase}
        for words in (_WORD.findall(phrase), [phrase[start:stop] for start, stop in _word_spans(phrase)]):
            if len(words) > 1 and not words[0].isdigit():
                spellings.update(separator.join(words) for separator in ("", " ", "_", "-", "."))
        return any(map(self.is_forgotten, spellings))

    def _was_forgotten_folder(self, folder: str, subject: str) -> bool:
        """Whether a folder was a forgotten person's under the rule by which version 0.2 found subjects.

        That version passed over a folder that held all the others, and so took the frames in study/ada to be
        ada's. Today their `subject` may be `study`. `former_tops` has the keys of folders such as study.
        """
        parts = folder.split("/")
        below_subject = range(parts.index(subject) + 1, len(parts)) if subject in parts else ()
        return any(
            folder_key("/".join(parts[:depth])) in self.former_tops and self.is_forgotten(parts[depth])
            for depth in below_subject
        )

    def _is_forgotten(self, name: str) -> bool:
        spelt = set(map(subject_key, _spellings(name)))
        return any(spelt & keys and subject_key(name) not in namesakes for keys, namesakes in self.keys)


def with_names_restored(dataset: Dataset) -> Dataset:
    """A recorded dataset's settings, with forgotten names put back into its globs and its pattern.

    The record holds a hashed placeholder for each such name, and the names are found again among the
    dataset's paths. A name that no path holds keeps its placeholder, since that name could match no file
    anyway.
    """
    wanted = _STAND_IN.findall(" ".join((*dataset.include, *dataset.exclude, dataset.pattern or "")))
    if not wanted:
        return dataset
    names: dict[str, str] = {}
    for batch in Location(dataset.path).stream_entries():
        parts = {part for path in batch for part in path.split("/")}
        phrases = {phrase for part in parts for phrase in _phrases(part)}
        spelt = {_stand_in(spelling): spelling for phrase in phrases for spelling in _spellings(phrase)}
        names |= {key: spelt[key] for key in wanted if key in spelt}

    def restored(text: str) -> str:
        return _STAND_IN.sub(lambda found: names.get(found[0], found[0]), text)

    globs = {key: tuple(map(restored, getattr(dataset, key))) for key in ("include", "exclude")}
    return dataset.model_copy(update=globs | {"pattern": dataset.pattern and restored(dataset.pattern)})


def _stand_in(name: str) -> str:
    """The placeholder for a forgotten name in a recorded job: "forgotten" and a hash in letters."""
    return "forgotten" + subject_key(name).translate(_AS_LETTERS)


def _spellings(name: str) -> set[str]:
    """A name in each likely letter case and encoding of accents.

    Each must be tried, because version 0.1 stored the hash of a name only as the user wrote it.
    """
    cases = {name, folded(name), name.lower(), name.upper(), name.title(), name.capitalize()}
    return cases | {normalize(form, case) for form in ("NFC", "NFD") for case in cases}


def _phrases(text: str) -> Iterator[str]:
    """The parts of a text that may be a name: folders, runs of words, and substrings of a word."""
    yield from text.split("/")
    spans = _word_spans(text)
    for at, (start, _) in enumerate(spans):
        yield from (text[start:stop] for _, stop in spans[at : at + MOST_WORDS])
    for word in _WORD.findall(text):
        yield from () if word.isdigit() else _substrings(word)


def _word_spans(text: str) -> list[tuple[int, int]]:
    """The start and stop of each word in a text. A capital begins a new word, as in AdaConsent."""
    spans: list[tuple[int, int]] = []
    for word in _WORD.finditer(text):
        capitals = [
            at
            for at in range(word.start() + 1, word.end())
            if text[at].isupper() and (not text[at - 1].isupper() or text[at + 1 : at + 2].islower())
        ]
        spans += pairwise([word.start(), *capitals, word.end()])
    return spans


@lru_cache(maxsize=4096)
def _substrings(word: str) -> list[str]:
    inner = [word[at : at + length] for length in INNER_LENGTHS for at in range(len(word) - length + 1)]
    return [*inner, word[:LETTERS_AT_AN_END], word[-LETTERS_AT_AN_END:]]
