"""A bare list of buffers, read from CSV as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import chardet

from hmsched.arena.buffers import Buffer
from hmsched.errors import Error, about

COLUMNS = ("id", "lower", "upper", "size")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")  # those in which spreadsheets save
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx or .ods, and .xls
_SEPARATORS = ",;\t| "
_LONGEST_HEADER = 10_000  # characters
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum(me)?|gesamt|somme):?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.' _\xa0\u202f\u2019])\d{3}(\1\d{3})*")


def read_buffers(path: Path) -> dict[str, Buffer]:
    """The buffers by id. In the file a buffer lives from `lower` up to, but not including, `upper`."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise Error(f"{path} cannot be read: {error.strerror}; check the path") from None
    with about(path.name):
        if data.startswith(_WORKBOOK_STARTS):
            raise Error("this is a spreadsheet's own format; save it as CSV")
        buffers: dict[str, Buffer] = {}
        rows = [(line, cells) for line, cells in _rows(_decode(data)) if not _is_bare_total(cells)]
        if not rows:
            raise Error("it lists no buffers; add a row for each below the header")
        marks = _thousands_marks([cell for _, cells in rows for cell in cells[1:]])
        for line, (name, *cells) in rows:
            with about(f"line {line}"):
                lower, upper, size = (_number(*pair, marks) for pair in zip(COLUMNS[1:], cells, strict=True))
                if not name:
                    raise Error("the id is blank; give each buffer its own")
                if name in buffers:
                    raise Error(f"the id {name!r} is used twice; give each buffer its own")
                if upper <= lower or size < 0:
                    raise Error(f"{name!r} needs upper above lower (upper is not included), and a size of 0 or more")
                if _TOTAL.fullmatch(name) and _is_sum_of(size, buffers):
                    raise Error(f"{name!r} sums the rows above it; remove it, or rename it if it is a buffer")
                buffers[name] = Buffer(size, lower, upper - 1)
        return buffers


def _is_sum_of(size: int, buffers: dict[str, Buffer]) -> bool:
    return len(buffers) > 1 and size == sum(buffer.size for buffer in buffers.values())


def _is_bare_total(cells: list[str]) -> bool:
    return bool(_TOTAL.fullmatch(cells[0])) and not cells[1] and not cells[2]


def _decode(data: bytes) -> str:
    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    return data.decode(encoding or "utf-8", errors="replace")


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """The four cells of each row below the header, with its line number. Titles, comments and blank rows go."""
    lines = io.StringIO(text, newline=None).readlines()
    start, separator, header = _header(lines)
    reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells, line = [cell.strip() for cell in row], start + 1 + reader.line_num
            filled = [cell for cell in cells if cell]
            if not filled or _names(cells) == header or (filled[0][0] in "#`" and len(filled) < len(COLUMNS)):
                continue
            if any(cells[len(header) :]):
                raise Error(f"line {line} has more cells than the header; quote a cell that holds a {separator!r}")
            cells += [""] * len(header)
            yield line, [cells[header.index(column)] for column in COLUMNS]
    except csv.Error as error:
        raise Error(f"line {start + 1 + reader.line_num} is not valid CSV: {error}") from None


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines):
        if "upper" not in line.lower() or len(line) >= _LONGEST_HEADER:
            continue
        for separator in _SEPARATORS:
            names = _names(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
            if set(COLUMNS) <= set(names):
                if repeated := [column for column in COLUMNS if names.count(column) > 1]:
                    raise Error(f"line {number + 1} has two columns named {repeated[0]!r}; remove one")
                return number, separator, names
    what = "no row names the columns" if any(map(str.strip, lines)) else "the file is empty"
    raise Error(f"{what}; start it with the line {','.join(COLUMNS)}")


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lstrip("#\ufeff").strip().lower() for cell in cells]


def _thousands_marks(cells: list[str]) -> set[str]:
    """The marks that group thousands in this file. `2.000` alone could be 2 or 2000, but `1.024` is no whole number."""
    matches = filter(None, map(_GROUPED.fullmatch, cells))
    return {match[1] for match in matches if match[1] not in ",." or match[2] or not match[0].endswith("000")}


def _number(column: str, cell: str, marks: set[str]) -> int:
    if grouped := _GROUPED.fullmatch(cell):
        if grouped[1] not in marks:
            raise Error(f"{column} is {cell!r}, which could mean thousands or decimals; write it with digits only")
        return int(cell.replace(grouped[1], ""))
    if re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}", cell):
        return int(cell, 16)
    if re.fullmatch(r"[+-]?[0-9]{1,19}([.,]0*)?", cell):
        return int(re.split("[.,]", cell)[0])
    if re.fullmatch(r"[0-9]([.,][0-9]{1,20})?[eE]\+?[0-9]{1,2}", cell):
        number = Decimal(cell.replace(",", "."))
        if number.as_tuple().exponent in range(-20, 1) and number == int(number):
            return int(number)
        raise Error(f"{column} is {cell!r}, which a spreadsheet may have rounded; format the column as plain numbers")
    raise Error(f"{column} is {cell!r}, where a whole number is needed" if cell else f"{column} is blank; fill it in")
