"""What the stages of one run share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from thermoseg.cluster.pool import Arguments, Pool
from thermoseg.job.options import Job
from thermoseg.store.groups import Kind, Store
from thermoseg.store.keys import key_of
from thermoseg.store.runs import Removal
from thermoseg.store.tables import Known


def derived(purpose: str, *inputs: object) -> str:
    """The group for something that these inputs decide."""
    return Kind.DERIVED.group(f"{purpose}-{key_of(*inputs)}")


@dataclass
class Context:
    job: Job
    store: Store
    pool: Pool
    removals: list[Removal] = field(default_factory=list)
    rehash: bool = False
    check_lock: Callable[[], None] = lambda: None

    @cached_property
    def ingested(self) -> Known:
        return Known(self.store, "ingest")

    @cached_property
    def segmented(self) -> Known:
        return Known(self.store, "segment")

    def derive(
        self, label: str, task: Callable[..., None], calls: Mapping[str, Callable[[], Arguments]]
    ) -> None:
        """Run `task(store, group, *arguments())` for each group of `calls` that the store lacks."""
        lacking = [
            group
            for group, found in zip(calls, self.store.each(self.store.find, calls), strict=True)
            if found is None
        ]
        arguments = ((self.store, group, *calls[group]()) for group in lacking)
        for _ in self.pool.map(label, task, arguments, len(lacking)):
            pass
