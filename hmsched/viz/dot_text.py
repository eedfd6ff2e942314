"""Graphviz's language, with every name kept as text."""

from collections.abc import Iterable
from html import escape


class Markup(str):
    """A label in Graphviz's HTML-like form, already escaped."""


def styled(text: str, color: str | None = None, size: float | None = None, bold: bool = False) -> str:
    """Lines for a label. Backslashes are doubled because Graphviz expands \\N and the like even here."""
    if not text:
        return ""
    lines = [escape(line, quote=False).replace("\\", "\\\\").replace("]", "&#93;") for line in text.split("\n")]
    font = "".join(f' {key}="{value}"' for key, value in (("color", color), ("point-size", size)) if value)
    body = "<br/>".join(f"<b>{line or ' '}</b>" if bold else line or " " for line in lines)
    return f"<font{font}>{body}</font>" if font else body


def label(*lines: str) -> Markup:
    """Styled lines, one below the other; empty ones are left out."""
    return Markup("<br/>".join(filter(None, lines)) or " ")


def padded(*lines: str) -> Markup:
    """A label with room around it, which keeps it clear of the edges on both sides."""
    return Markup(f'<table border="0" cellpadding="0" cellspacing="3"><tr><td>{label(*lines)}</td></tr></table>')


def statement(subject: str, **attributes: object) -> str:
    """A node, an edge or defaults, with the attributes that are not None."""
    listed = ", ".join(f"{key}={_value(value)}" for key, value in attributes.items() if value is not None)
    return f"{subject} [{listed}]"


def block(opening: str, lines: Iterable[str]) -> list[str]:
    return [f"{opening} {{", *(f"  {line}" for line in lines), "}"]


def _value(value: object) -> str:
    if isinstance(value, Markup):
        return f"<{value}>"
    text = str(value).replace("&", "&amp;").replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{text}"'
