"""What ingest tells the user about a dataset: the files that it refused, and settings that look wrong."""

from collections import Counter

import pandas as pd

from thermoseg.errors import ThermosegError, UsageError
from thermoseg.job.options import Dataset
from thermoseg.progress import log
from thermoseg.sources.filesystems.location import Location
from thermoseg.sources.listing.folders import passed_over, subject_and_split
from thermoseg.sources.listing.pages import LAST_PATH
from thermoseg.stages.history import History
from thermoseg.stages.ingest.frame_files import CUT_SHORT, INVERTED
from thermoseg.stages.ingest.shard_planning import ShardPlan
from thermoseg.stages.view import View
from thermoseg.store.groups import Store
from thermoseg.store.schema import REFUSED, SKIPPED
from thermoseg.store.shards import REFUSALS, Shard
from thermoseg.store.tables import joined, read_table, table_of


def read_refusals(store: Store, shards: list[Shard]) -> pd.DataFrame:
    """Return one table of the files and frames that the shards refused."""
    groups = [shard.catalogue for shard in shards if shard.counts.get("refused")]
    return joined(
        [
            table_of([], REFUSED),
            *store.map_requests(lambda group: read_table(store, group, name=REFUSALS), groups),
        ]
    )


def describe_refusals(refused: pd.DataFrame) -> pd.DataFrame:
    """Turn the shards' rows on refused files and frames into rows for the user's list of skipped files.

    If only some frames of a recording were refused, the reason says which.
    """
    # A truncated recording has a reason of its own, for when `every` steps over its last frame.
    last_is_bad = refused["fault"] & (refused["number"] >= 0) & (refused["number"] == refused["count"] - 1)
    refused = refused[(refused["reason"] != CUT_SHORT) | ~refused["path"].isin(refused["path"][last_is_bad])]
    numbers = refused.groupby(["path", "reason"])["number"]
    count, first = (numbers.transform(how).astype(str) for how in ("size", "min"))
    with_numbers = count + " of its frames, from number " + first + ": " + refused["reason"]
    in_a_recording = (refused["count"] > 1) & (refused["number"] >= 0)
    return refused.assign(reason=with_numbers.where(in_a_recording, refused["reason"]))[list(SKIPPED)]


def check_dataset(
    name: str, dataset: Dataset, plan: ShardPlan, counts: Counter[str], refused: pd.DataFrame
) -> None:
    """Raise an error if the dataset as a whole shows that a setting is wrong, or if no frame was read.

    `counts` has the sums of the shards' counts, and `refused` comes from `read_refusals`. The settings that
    are checked are `polarity`, `face_labels` and `void_labels`.
    """
    location, inverted = Location(dataset.path), counts["inverted"]
    if inverted > counts["warm_shapes"]:
        example = refused["path"][refused["reason"].isin(INVERTED.values())].iloc[0]
        which = f"{name}: {inverted} of {counts['frames'] + inverted} frames, such as {example},"
        if dataset.polarity == "black-hot":
            raise UsageError(f'{which} are white-hot already: remove polarity = "black-hot"')
        raise UsageError(
            f'{which} show a dark face on a bright ground: set polarity = "black-hot" for the dataset in a '
            'job file, or polarity = "white-hot" if they are right as they are'
        )
    if not counts["frames"]:
        if refused.empty and (plan.forgotten.files or counts["forgotten"]):
            raise ThermosegError(f"{name}: all of its subjects have been forgotten")
        first = next(joined([describe_refusals(refused), plan.notes]).itertuples(), None)
        cause = f"; {first.path}: {first.reason}" if first else ""
        raise ThermosegError(f"{location}: holds no readable thermogram{cause}")
    if counts["labelled"] and not counts["labelled_with_a_face"]:
        if dataset.face_labels:
            raise UsageError(
                f"{location}: no mask holds any of face_labels = {list(dataset.face_labels)}; "
                "run without that setting to see their labels"
            )
        if dataset.void_labels:
            raise UsageError(
                f"{location}: void_labels = {list(dataset.void_labels)} leaves no mask with a face"
            )


def check_lone_subject(view: View, history: History) -> None:
    """Refuse a dataset whose frames all lie in one top folder with several sub-folders.

    Names alone do not say whether the top folder is a study with people in it (study/ada, study/bob) or one
    person (ada/monday, ada/friday). So a `UsageError` asks the user to say which. If an earlier run had the
    top folder as a subject, only a warning is logged, since the other subjects' folders may just be gone.
    """
    ends = view.filled[0], view.filled[-1]
    top = ends[0].first.partition("/")[0]
    if not ends[1].last.startswith(f"{top}/"):
        return
    passed_over_names = passed_over(view.settings)
    if subject_and_split(top, passed_over_names)[0] != top:  # such as images/ or train/
        return
    paths = joined(read_table(view.store, shard.catalogue, ["path"]) for shard in ends)["path"]
    folders = {path.rpartition("/")[0].partition("/")[2] for path in paths}
    if len({subject_and_split(folder, passed_over_names) for folder in folders} - {("", "")}) < 2:
        return
    doubt = (
        f"{view.name}: all frames lie in sub-folders of {top}. If those are people, add {top} to the "
        f'dataset\'s path, or set not_subjects = ["{top}"]. If {top} is one person, move that folder into a '
        "folder called images, or set pattern = '(?P<subject>[^/]+)/'"
    )
    earlier = history.near(view.name, view.settings.path, f"{top}/", f"{top}/{LAST_PATH}")[:1]
    subjects = (read_table(view.store, shard.catalogue, ["subject"])["subject"] for shard in earlier)
    if not any((each == top).any() for each in subjects):
        raise UsageError(doubt)
    log.warning("%s", doubt)
