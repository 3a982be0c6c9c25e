"""Fill the templates of the page and of its figures. Whatever users wrote is escaped here."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup


def render(template: str, **values: Any) -> Markup:
    """Fill the named template with `values`, escaping any text that is not Markup."""
    return Markup(_environment().get_template(template).render(values))


def printable(text: str) -> str:
    """The text with a space for each line break or tab, and "?" for any other control character.

    XML and LaTeX refuse such characters, and some of them can reorder a line.
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else " " if char.isspace() else "?" for char in text)


def shortened(text: str, most: int) -> str:
    """The text cut to `most` characters, with "…" for its middle, since similar names differ at the ends."""
    return text if len(text) <= most else f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"


def tail(path: str, most: int) -> str:
    """The end of a path in at most `most` characters, starting at a slash where there is one."""
    if len(path) <= most:
        return path
    end = path[1 - most :]
    return "…" + end[max(end.find("/"), 0) :]


def _finalise(value: Any) -> Any:
    """Format a value just before a template prints it."""
    if isinstance(value, float):  # an SVG coordinate: numbers for people to read are already text
        return f"{value:.1f}"
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("thermoseg.report"),
        autoescape=True,
        finalize=_finalise,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shortened": shortened, "tail": tail}
    return environment
