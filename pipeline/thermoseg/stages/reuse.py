"""Reuse work: a stored group is named by a key of all that the group was made from.

A stage lists the inputs that decide a result, including the version of its code. `look_up` makes the key and
looks for the group, and `compute_missing` is a map that skips the groups which the store has already.

Two kinds of reuse are different. `history.py` finds shards and scores by their keys in earlier runs' lists,
which spares the client a request for each shard. And a task whose shard has changed reuses single frames
and masks from the tables of earlier shards (`ingest/earlier.py` and `segment/earlier_masks.py`).
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from thermoseg.cluster.pool import Arguments, Effort
from thermoseg.stages.context import Context
from thermoseg.store.groups import DamageError, Kind, Store
from thermoseg.store.keys import key_of


class Lookup(NamedTuple):
    """Where the result of some inputs belongs in the store, and whether the result is there."""

    group: str  # such as "derived/fit-3fa9..."
    is_stored: bool
    attributes: dict[str, Any]  # the stored group's; empty if there is no such group


def group_name(purpose: str | Kind, *inputs: object) -> str:
    """Return the name of the group that holds the result of `inputs`: a hash of their `repr`.

    `purpose` is a `Kind` of group, such as `Kind.SCORES`. Or it is any word, such as "fit", with which the
    name of a group in the store's folder derived/ then begins.
    """
    key = key_of(*inputs)
    return purpose.group(key) if isinstance(purpose, Kind) else Kind.DERIVED.group(f"{purpose}-{key}")


def look_up(store: Store, purpose: str | Kind, *inputs: object, redo_if_damaged: bool = False) -> Lookup:
    """Look in the store for the group that `group_name(purpose, *inputs)` names.

    A group with damaged attributes raises `DamageError`, or with `redo_if_damaged` counts as not stored.
    """
    group = group_name(purpose, *inputs)
    try:
        attributes = store.find(group)
    except DamageError:
        if not redo_if_damaged:
            raise
        attributes = None
    return Lookup(group, attributes is not None, attributes or {})


def compute_missing(
    context: Context,
    label: str,
    write_group: Callable[..., None],
    calls: Mapping[str, Arguments],
    effort: Effort = Effort.HEAVY,
) -> None:
    """Run `write_group(store, group, *arguments)` for each group of `calls` that the store lacks."""
    missing = missing_groups(context.store, calls)
    context.pool.map(label, write_group, [(context.store, group, *calls[group]) for group in missing], effort)


def missing_groups(store: Store, groups: Collection[str]) -> list[str]:
    """Return those of `groups` that the store lacks."""
    found = store.map_requests(store.find, groups)
    return [group for group, attributes in zip(groups, found, strict=True) if attributes is None]
