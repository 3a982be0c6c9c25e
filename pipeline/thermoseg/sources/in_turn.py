"""List a dataset of any size in this process, a part at a time."""

import io
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from itertools import starmap
from typing import Any

import pandas as pd

from thermoseg.sources import spans
from thermoseg.sources.listing import Glimpse, Listing, Rest, glimpse_part, list_dataset, list_part
from thermoseg.sources.location import Location
from thermoseg.sources.options import Layout
from thermoseg.sources.parts import plan_parts


def in_turn(function: Callable[..., Any], calls: list[tuple[Any, ...]]) -> list[Any]:
    return list(starmap(function, calls))


def listings_in_turn(location: Location, layout: Layout, skip: Sequence[str]) -> Iterator[Listing]:
    if parts := plan_parts(location, layout, skip, in_turn):
        yield from (part.listing(location, layout) for part in parts)
        return
    with tempfile.TemporaryFile() as tables:

        def leave(table: pd.DataFrame) -> str:
            place = tables.seek(0, io.SEEK_END)
            pickle.dump(table, tables)
            return str(place)

        def each(function: Callable[..., Any], stream: spans.Stream, rest: Rest) -> Iterator[Any]:
            for span in stream.spans:
                tables.seek(int(span.table))
                yield function(
                    location, layout, *spans.unpacked(pickle.load(tables), span, stream.header, rest)
                )

        def glimpses(stream: spans.Stream, rest: Rest) -> list[Glimpse]:
            return list(each(glimpse_part, stream, rest))

        if stream := spans.settled(
            lambda wrappers: spans.stream(location, layout, skip, wrappers, leave), glimpses
        ):
            yield from each(list_part, stream, stream.rest)
        else:
            yield list_dataset(location, layout, skip)
