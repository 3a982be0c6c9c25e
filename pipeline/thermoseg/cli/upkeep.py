"""The two commands that delete from the store: `prune` and `forget`."""

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer, confirm

from thermoseg.cli import options as o
from thermoseg.console import can_ask
from thermoseg.errors import UsageError

if TYPE_CHECKING:
    from thermoseg.commands.removing import Proposal

app = Typer()
DryRun = Annotated[bool, Option("--dry-run", help="Only show what would be deleted.")]


@app.command()
def prune(
    out: o.Stored,
    keep: Annotated[int, Option(min=1, metavar="N", help="How many of the latest runs to keep.")] = 5,
    damaged: Annotated[
        bool, Option("--damaged", help="Remove what is damaged, instead of old runs.")
    ] = False,
    yes: o.Yes = False,
    dry_run: DryRun = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Free what no kept run or baseline needs."""
    from thermoseg.commands.prune import prune as prune_store
    from thermoseg.commands.removing import job_for_removal

    if prune_store(
        job_for_removal(out, workers, scheduler), keep, damaged, partial(_confirm_removal, yes, dry_run)
    ):
        print("Pruned.")


@app.command()
def forget(
    out: o.Stored,
    subject: Annotated[list[str], Option(help="As the dataset names them. Repeatable.")],
    dataset: o.Dataset = None,
    yes: o.Yes = False,
    dry_run: DryRun = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Remove a person from the store and the outputs, for good."""
    from thermoseg.commands.forget import forget as forget_subjects
    from thermoseg.commands.removing import job_for_removal

    job = job_for_removal(out, workers, scheduler)
    if forget_subjects(job, subject, partial(_confirm_removal, yes, dry_run), dataset):
        print("Forgotten, and kept out of later runs.")
        print("The source files remain, and so do exports, exported models and copies of the outputs.")


def _confirm_removal(yes: bool, dry_run: bool, proposal: "Proposal") -> bool:
    """Print what would be deleted, and return whether to go ahead: by `--yes`, or by asking the user."""
    from rich.filesize import decimal

    from thermoseg.store.groups import kind_of

    def by_kind(groups: list[str]) -> str:
        return (
            ", ".join(f"{kind} ({count:,})" for kind, count in Counter(map(kind_of, groups)).items())
            or "nothing"
        )

    removal = proposal.removal
    print(f"The store is {proposal.store}")
    print("An earlier removal was cut short. Finishing it would:" if proposal.resumed else "This would:")
    if removal.drop_runs:
        print(f"  drop runs {', '.join(map(str, removal.drop_runs))}")
    if removal.subjects:
        scope = "one dataset" if removal.dataset else "every dataset"
        print(f"  take {len(removal.frames):,} frames out of every run of {scope}, and all derived from them")
    print(f"  delete {decimal(proposal.bytes)}: {by_kind(proposal.plan.delete)}")
    print(f"  replace by smaller copies: {by_kind(list(proposal.plan.copy))}")
    if not (yes or dry_run or can_ask()):
        raise UsageError("nothing was deleted: confirm with --yes")
    agreed = not dry_run and (yes or confirm("Go ahead?"))
    if not agreed:
        print("Nothing was deleted.")
    return agreed
