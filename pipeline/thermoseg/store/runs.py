"""The record of each run, and of each removal."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from thermoseg.errors import ThermosegError
from thermoseg.store import format1
from thermoseg.store.groups import DamageError, Kind, Store, name_of
from thermoseg.store.health import Health
from thermoseg.store.keys import key_of

Stage = Literal["ingest", "segment", "evaluate", "report"]
STAGES: tuple[Stage, ...] = ("ingest", "segment", "evaluate", "report")


class Record(BaseModel):
    """The base of the pydantic models that are stored as a group's attributes."""

    model_config = ConfigDict(defer_build=True)


class MethodRecord(Record):
    """What a run records of one method on one dataset."""

    key: str
    base: str | None = None  # the built-in method that this one is a variant of
    params: dict[str, Any] = {}
    model: str | None = None
    window: tuple[float, float] | None = None  # the dataset's, or a pinned model's; None in older runs
    fitted_to: str | None = None  # 'reference', 'pinned', or the method that stood in for references
    scored_fit: str | None = None  # the same for the model of the test frames, if that model had no labels
    fit: str | None = None  # the derived group that describes the fitting
    computed: int = 0  # how many masks this run computed, and did not reuse
    frames: str | None = None  # for a model from elsewhere: the group that lists its training frames
    other_fits: list[str] = []  # the models, with their notes, of folds and sweeps
    sweep: dict[str, Any] | None = None  # the figures of the method's sweep
    regions: dict[str, tuple[tuple[float, float], ...]] = {}  # the user's own, measured with the masks

    @property
    def groups(self) -> list[str]:
        """The groups that the method needs in the store, apart from its tables of scores."""
        return [group for group in (self.model, self.fit, self.frames, *self.other_fits) if group]


class DatasetRecord(Record):
    """What a run records of one dataset: where its tables are stored, and its figures."""

    shards: str = ""  # the group that lists the dataset's shards
    inline_shards: list[dict[str, Any]] = []  # the list itself, in a record that has no such group
    skipped: str  # the group with the table of files that gave no frame
    split_rule: str  # how the frames were split, in words
    forgotten_files: int = 0  # how many files were left out because they are forgotten people's
    methods: dict[str, MethodRecord] = {}
    # The next two give a group for each purpose. A group may name the `parts` that it was made from.
    derived: dict[str, str] = {}  # curves and pictures
    reductions: dict[str, str] = {}  # tables that were reduced from all shards
    figures: dict[str, Any] = {}


class Run(Record):
    """The record of one run that got as far as its last stage."""

    number: int
    started: str
    seconds: float = 0
    stage: Stage  # the last stage that the run went through
    job: dict[str, Any]
    versions: dict[str, str]
    datasets: dict[str, DatasetRecord] = {}
    ranking: dict[str, Any] = {}
    gates: list[dict[str, Any]] = []
    tasks: int = 0
    health: Health | None = None  # None in older runs
    attempt: str = ""  # the name of the `Attempt` that stood for the run while it ran


class Removal(Record):
    """What one `prune` or `forget` set out to do.

    The record is written before anything is deleted, so that an interrupted removal can resume. It then stays
    for good, and keeps forgotten people out of later runs.
    """

    number: int
    drop_runs: list[int] = []
    damaged: list[str] = []  # the groups that are deleted because they are damaged
    subjects: list[str] = []  # as keys: the store keeps no forgotten name
    dataset: str | None = None  # the dataset that the subjects are forgotten in; None for all datasets
    frames: list[str] = []  # the keys of the frames to delete; emptied once the frames are gone
    models: list[str] = []  # the groups that were fitted to those frames
    done: bool = False
    # The remaining fields keep the people out of later runs, under any name.
    files: dict[str, int] = {}  # the sizes of the people's files, by content key
    pixels: list[str] = []  # the keys of the people's frames
    namesakes: list[
        str
    ] = []  # the keys of other subjects whose names differ from a forgotten one only in case
    shared_files: list[str] = []  # the keys in `files` that other subjects had too, and so identify nobody
    former_tops: list[str] = []  # the keys of folders whose sub-folders version 0.2 took for the subjects
    is_complete: bool = False  # False in a record of version 0.1 or 0.2, until the next run completes it

    def subjects_in(self, dataset: str) -> list[str]:
        """The keys of the subjects whom this removal keeps out of the given dataset."""
        return self.subjects if self.dataset in (None, dataset) else []


def subject_key(subject: str) -> str:
    """The hash that the store keeps in place of a forgotten subject's name."""
    return key_of("subject", subject)


def _numbers(store: Store, kind: Kind) -> list[int]:
    return sorted(int(name_of(group)) for group in store.groups(kind) if name_of(group).isdigit())


def run_numbers(store: Store) -> list[int]:
    """The numbers of the store's runs, in ascending order."""
    return _numbers(store, Kind.RUN)


def find_run(store: Store, number: int) -> Run | None:
    """The record of the run with this number, or None if there is no such run."""
    attributes = store.find(Kind.RUN.group(number))
    return None if attributes is None else Run.model_validate(format1.upgrade_run(attributes))


def read_runs(store: Store) -> list[Run]:
    """The records of all runs, the oldest first."""
    return [
        run for run in store.map_requests(lambda number: find_run(store, number), run_numbers(store)) if run
    ]


def read_removals(store: Store) -> list[Removal]:
    """The records of every `prune` and `forget`, the oldest first. Raises if one is damaged."""
    found = (store.find(Kind.REMOVAL.group(number)) for number in _numbers(store, Kind.REMOVAL))
    try:
        return [Removal.model_validate(attributes) for attributes in found if attributes]
    except DamageError as error:  # no run can make it again
        raise ThermosegError(
            f"{error.args[0]} is damaged, and may say who is to be kept out: "
            "restore it, or else delete its folder and repeat any `thermoseg forget`"
        ) from None


def save_record(store: Store, record: Run | Removal) -> None:
    """Write the record of a run or a removal, in place of any earlier record with its number."""
    store.mark_format()
    kind = Kind.RUN if isinstance(record, Run) else Kind.REMOVAL
    store.write(kind.group(record.number), attributes=record.model_dump(mode="json"))
