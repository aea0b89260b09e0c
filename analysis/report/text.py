"""Labels and captions, which are literal text but for the parts that are given as {tex: ...}."""

import html
import re
from collections.abc import Callable
from typing import Any, NamedTuple
from xml.etree import ElementTree

from markupsafe import Markup, escape

from analysis.errors import StudyError, mapping

_MATHEMATICS = re.compile(r"(?<!\\)\$(.+?)(?<!\\)\$", re.DOTALL)
_HARMLESS_ATTRIBUTES = ("mathvariant", "stretchy", "accent", "fence", "form", "width")


class Tex(NamedTuple):
    source: str
    plain: str
    """What stands in where nothing is typeset, as in a CSV file."""


class Text(str):
    """Text with some TeX in it. As a string, it is the plain version."""

    parts: tuple[str | Tex, ...]


def read_text(key: str, value: Any, plain: str | None = None) -> str:
    if not isinstance(value, dict):
        return str(value)
    source = mapping(key, value, ("tex",)).get("tex")
    if not isinstance(source, str):
        raise StudyError(f"{key}: give text, or TeX as {{tex: '$...$'}}")
    if fault := _fault_in(source):
        raise StudyError(f"{key}: the TeX {source!r} has {fault}")
    return joined(Tex(" ".join(source.split()), source if plain is None else plain))


def _fault_in(source: str) -> str:
    """Say what would break the table or the page around it."""
    bare = re.sub(r"\\[^\\]", "", source.replace("\\\\", "&"))
    if bare.count("$") % 2 or "\\" in bare:
        return "a $ or \\ that is not closed"
    if re.search("[%&#]", bare):
        return "a line break, or a %, & or # with no \\ in front"
    if re.search("[_^]", _MATHEMATICS.sub("", bare)) and "ensuremath" not in source:
        return "a _ or ^ outside $...$"
    braces = re.sub("[^{}]", "", bare)
    while "{}" in braces:
        braces = braces.replace("{}", "")
    return "braces that do not match" if braces else ""


def parts_of(text: str | Tex) -> tuple[str | Tex, ...]:
    return text.parts if isinstance(text, Text) else (text,)


def has_tex(text: str) -> bool:
    return isinstance(text, Text)


def joined(*pieces: str | Tex, between: str = "") -> str:
    """Join pieces as `str.join`, keeping any TeX. Empty pieces are left out."""
    parts: list[str | Tex] = []
    for piece in filter(None, pieces):
        for part in (between, *parts_of(piece)) if parts else parts_of(piece):
            if parts and isinstance(part, str) and isinstance(parts[-1], str):
                parts[-1] += part
            else:
                parts.append(part)
    plain = "".join(part.plain if isinstance(part, Tex) else part for part in parts)
    if not any(isinstance(part, Tex) for part in parts):
        return plain
    text = Text(plain)
    text.parts = tuple(parts)
    return text


def rendered(text: str, literal: Callable[[str], str], tex: Callable[[str], str] = str) -> str:
    """Render text, with each part passed through the function for its kind."""
    return "".join(tex(p.source) if isinstance(p, Tex) else literal(p) for p in parts_of(text))


def as_html(text: str) -> Markup:
    return Markup(rendered(text, escape, _tex_as_html))


def _tex_as_html(source: str) -> str:
    """Convert TeX to HTML. Mathematics becomes MathML. The text around it loses its commands."""
    pieces = _MATHEMATICS.split(source)
    words = [re.sub(r"\\([%&#$_ ])|\\[A-Za-z]+|[{}]", r"\1", piece) for piece in pieces]
    return "".join(
        _mathml(piece) if k % 2 else escape(words[k].replace("~", " "))
        for k, piece in enumerate(pieces)
    )


def _mathml(mathematics: str) -> str:
    from latex2mathml.converter import convert_to_element

    try:
        tree = convert_to_element(mathematics)
    except Exception:  # It has a class for each mistake, and no base class for them.
        return escape(f"${mathematics}$")
    for element in tree.iter():
        element.text = element.text and html.unescape(element.text)
        element.attrib = {k: v for k, v in element.attrib.items() if k in _HARMLESS_ATTRIBUTES}
    return ElementTree.tostring(tree, "unicode", short_empty_elements=False)
