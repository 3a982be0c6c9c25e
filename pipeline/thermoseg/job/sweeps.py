"""Which of a method's parameters are lists to sweep, and the candidates that they make."""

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
Keywords = dict[str, Any]
Lists = dict[str, list[Any]]  # by the parameter's name, such as "contour.mu"


def lists_in(keywords: Keywords, prefix: str = "") -> Lists:
    found: Lists = {}
    for key, value in keywords.items():
        if isinstance(value, dict):
            found |= lists_in(value, f"{prefix}{key}.")
        elif isinstance(value, list | tuple):
            found[prefix + key] = list(value)
    return found


def named(lists: Lists, names: Collection[str], where: str) -> Lists:
    """Those that the table's `sweep` names."""
    for name in names:
        if name not in lists:
            raise UsageError(f"{where}.sweep: {unknown('list', name, list(lists))}")
    return {name: values for name, values in lists.items() if name in names}


def for_functions(lists: Lists, functions: Collection[Callable[..., Any]], where: str) -> Lists:
    """Those for which a signature shows, by a default or an annotation, that one value is meant."""
    parameters: dict[str, inspect.Parameter] = {}
    for function in functions:
        with suppress(ValueError):  # a compiled function may have no signature
            parameters |= inspect.signature(function).parameters
    chosen = {}
    for name, values in lists.items():
        parameter = parameters.get(name, inspect.Parameter("unknown", inspect.Parameter.KEYWORD_ONLY))
        if parameter.annotation is not parameter.empty:
            is_one = _is_scalar(parameter.annotation)
        elif parameter.default is not parameter.empty:
            is_one = isinstance(parameter.default, SCALARS)
        else:
            is_one = False
            log.info('%s: %s is passed as one list. To try each value, add sweep = ["%s"]', where, name, name)
        if is_one:
            chosen[name] = values
    return chosen


def _is_scalar(annotation: Any) -> bool:
    """Such as `float` or `int | None`, which may be written as text."""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    names = set(re.findall(r"\w+", text)) - {"None", "Optional", "Union"}
    return text.startswith("Literal[") or names <= {kind.__name__ for kind in SCALARS}


def candidates(keywords: Keywords, lists: Lists, where: str) -> Iterator[tuple[Keywords, Keywords]]:
    """For each combination: its value of each list, and all keywords with those in place."""
    for name, values in lists.items():
        if not values:
            raise UsageError(f"{where}: {name}: is an empty list; give one value or more")
    distinct = [
        [each for at, each in enumerate(values) if each not in values[:at]] for values in lists.values()
    ]
    if (count := math.prod(map(len, distinct))) > MOST_CANDIDATES:
        raise UsageError(f"{where}: its lists make {count:,} combinations; sweep {MOST_CANDIDATES} at most")
    for combination in product(*distinct):
        swept = dict(zip(lists, combination, strict=True))
        yield swept, _with(keywords, swept)


def _with(keywords: Keywords, swept: Keywords, prefix: str = "") -> Keywords:
    return {
        key: _with(value, swept, f"{prefix}{key}.")
        if isinstance(value, dict)
        else swept.get(prefix + key, value)
        for key, value in keywords.items()
    }
