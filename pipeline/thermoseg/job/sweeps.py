"""Find the parameters whose lists of values are to be swept, and make a candidate of each combination."""

import inspect
import math
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import product
from typing import Any

from thermoseg.errors import UsageError
from thermoseg.progress import log
from thermoseg.settings import unknown

MOST_CANDIDATES = 500
SCALARS = (bool, int, float, str)
KeywordTable = dict[str, Any]
ParameterLists = dict[str, list[Any]]  # by the parameter's name, such as "contour.mu"


def lists_in(keywords: KeywordTable, prefix: str = "") -> ParameterLists:
    """Return every list among a method's keywords, also within nested tables, by its dotted name."""
    found: ParameterLists = {}
    for key, value in keywords.items():
        if isinstance(value, dict):
            found |= lists_in(value, f"{prefix}{key}.")
        elif isinstance(value, list | tuple):
            found[prefix + key] = list(value)
    return found


def lists_named(lists: ParameterLists, names: Collection[str], where: str) -> ParameterLists:
    """Return those of a method's `lists` of values whose names are in `names`, its setting `sweep`.

    A name without a list raises a `UsageError`, whose message begins with `where`.
    """
    for name in names:
        if name not in lists:
            raise UsageError(f"{where}.sweep: {unknown('list', name, list(lists))}")
    return {name: values for name, values in lists.items() if name in names}


def lists_for_single_values(
    lists: ParameterLists, functions: Collection[Callable[..., Any]], where: str
) -> ParameterLists:
    """Return the `lists` to sweep for a user's `functions`: those given to a parameter that takes one value.

    A parameter's annotation shows whether it takes one value, or else its default does. Any other list is
    passed to the function whole. If a parameter has neither, a hint is logged that begins with `where`.
    """
    parameters: dict[str, inspect.Parameter] = {}
    for function in functions:
        with suppress(ValueError):  # a compiled function may have no signature
            parameters |= inspect.signature(function).parameters
    chosen = {}
    for name, values in lists.items():
        parameter = parameters.get(name, inspect.Parameter("unknown", inspect.Parameter.KEYWORD_ONLY))
        if parameter.annotation is not parameter.empty:
            takes_one_value = _is_scalar(parameter.annotation)
        elif parameter.default is not parameter.empty:
            takes_one_value = isinstance(parameter.default, SCALARS)
        else:
            takes_one_value = False
            log.info('%s: %s is passed as one list. To try each value, add sweep = ["%s"]', where, name, name)
        if takes_one_value:
            chosen[name] = values
    return chosen


def _is_scalar(annotation: Any) -> bool:
    """Whether an annotation, which may be text, is of one plain value, as `float` and `int | None` are."""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    names = set(re.findall(r"\w+", text)) - {"None", "Optional", "Union"}
    return text.startswith("Literal[") or names <= {kind.__name__ for kind in SCALARS}


def candidates(
    keywords: KeywordTable, lists: ParameterLists, where: str
) -> Iterator[tuple[KeywordTable, KeywordTable]]:
    """Yield each combination of the values in `lists`, as two dicts.

    The first has only the chosen values, by dotted names such as "contour.mu". The second is `keywords` with
    those values in place of the lists.
    """
    for name, values in lists.items():
        if not values:
            raise UsageError(f"{where}: {name}: is an empty list; give one value or more")
    distinct = [
        [value for position, value in enumerate(values) if value not in values[:position]]
        for values in lists.values()
    ]
    if (count := math.prod(map(len, distinct))) > MOST_CANDIDATES:
        raise UsageError(f"{where}: its lists make {count:,} combinations; sweep {MOST_CANDIDATES} at most")
    for combination in product(*distinct):
        swept = dict(zip(lists, combination, strict=True))
        yield swept, _with_swept_values(keywords, swept)


def _with_swept_values(keywords: KeywordTable, swept: KeywordTable, prefix: str = "") -> KeywordTable:
    return {
        key: _with_swept_values(value, swept, f"{prefix}{key}.")
        if isinstance(value, dict)
        else swept.get(prefix + key, value)
        for key, value in keywords.items()
    }
