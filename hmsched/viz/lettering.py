"""Names in matplotlib: never read as mathematics, and in fonts that have their letters."""

from contextlib import suppress
from functools import cache
from typing import Any

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text

_FAMILY = "sans-serif"


def literal(text: str) -> dict[str, Any]:
    """The properties of a text that must appear as typed."""
    fallbacks = (_family_with(letter) for letter in text if not letter.isascii())
    families = list(dict.fromkeys([_FAMILY, *filter(None, fallbacks)]))
    return {"fontfamily": families, "parse_math": False, "usetex": False}


def spell_out_missing(figure: Figure) -> None:
    """Replace letters that no installed font has by their codes, which say more than empty boxes."""
    for text in figure.findobj(Text):
        letters = (c if c.isascii() or _family_with(c) else ascii(c)[1:-1] for c in text.get_text())
        text.set_text("".join(letters))


def pdf_font_type(figure: Figure) -> int:
    """TrueType, since publishers refuse Type 3; but a fallback font may be OpenType, which only Type 3 can hold."""
    return 3 if any(len(text.get_fontfamily()) > 1 for text in figure.findobj(Text)) else 42


@cache
def _family_with(letter: str) -> str | None:
    usual = findfont(FontProperties(family=[_FAMILY]))
    return next((name for name, path in [(_FAMILY, usual), *_installed()] if _has(path, letter)), None)


@cache
def _installed() -> list[tuple[str, str]]:
    """One upright font of each family, sans-serif ones first. The last resort has only boxes."""
    fonts = (font for font in fontManager.ttflist if font.style == "normal" and "Last Resort" not in font.name)
    paths = {font.name: font.fname for font in fonts if font.weight in (400, "normal", "regular")}
    return sorted(paths.items(), key=lambda font: ("Sans" not in font[0], "Mono" in font[0], font[0]))


def _has(path: str, letter: str) -> bool:
    with suppress(OSError, RuntimeError):  # matplotlib's list of fonts outlives their files
        return bool(get_font(path).get_char_index(ord(letter)))
    return False
