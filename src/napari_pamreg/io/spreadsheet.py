"""CSV that is safe to open in a spreadsheet, and that still reads after being saved from one."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from babel.numbers import parse_decimal

from napari_pamreg.core.atomic import atomic
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.storage import PathLike
from napari_pamreg.io.limits import MAX_TEXT, size_text

ESCAPED = re.compile(r"\s*[=+\-@']|[\t\r]")  # the starts that a spreadsheet would run, and our own escape
ESCAPE = re.compile(r"^'(?=\s*[=+\-@'])|(?<=[;\t])'(?=\s*[=+\-@])")
NUMBER = re.compile(r"[+-]?[\d.,]*([eE][+-]?\d+)?%?|-Inf(inity)?")  # which no spreadsheet runs, despite its sign
PLAIN = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
DECIMALS = 4  # of numbers put into a user's table; with 3 they could be read as thousands
DELIMITERS = ",;\t"
LOCALES = ("en", "de")  # one that writes 1,234.5 and one that writes 1.234,5


def print_csv(file: TextIO, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """Write rows under a header. Text stays text, and None or NaN is an empty cell."""
    rows = list(rows)
    columns = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)


def write_csv(path: PathLike, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """As `print_csv`, to a file."""
    with _writing(path) as file:
        print_csv(file, rows, columns)


@contextmanager
def _writing(path: PathLike) -> Iterator[TextIO]:
    """Write atomically, and with the byte order mark by which Excel knows UTF-8."""
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        yield file


def _cell(value: Any) -> Any:
    if isinstance(value, str | Path):
        text = re.sub(r"\r\n?", "\n", str(value))
        text = re.sub(r"(?<=[;\t])(?=\s*[=+\-@])", "'", text)  # where ; or a tab is what parts the cells
        return f"'{text}" if ESCAPED.match(text) else text
    return "" if value is None or value != value else value


def _unescaped(cell: str) -> str:
    return ESCAPE.sub("", cell) if "'" in cell else cell


@dataclass(frozen=True)
class Record:
    """One row of a table, whose errors name the line."""

    place: str
    cells: Mapping[str, str]
    locales: Sequence[str]  # those in which the table may have been written
    row: Sequence[str]  # all its cells, even those under no name or under the same one

    def text(self, column: str) -> str:
        return _unescaped(self.cells.get(column, ""))

    def number(self, column: str) -> float:
        cell = self.text(column)
        values = set(_readings(cell, self.locales).values())
        if len(values) > 1:
            raise self.error(f"{cell} in column {column} could be a decimal or thousands. Add a digit: {cell}0")
        if not values:
            raise self.error(f"column {column} needs a number, not {cell!r}")
        return values.pop()

    def index(self, column: str) -> int:
        if (value := self.number(column)) < 0 or value % 1:
            raise self.error(f"column {column} needs a whole number from 0 up, not {self.text(column)}")
        return int(value)

    def error(self, problem: str) -> PamregError:
        return PamregError(f"{self.place}: {problem}.")


@dataclass(frozen=True)
class Sheet:
    """A user's table, which can be written again in its own style."""

    top: Sequence[Sequence[str]]  # any title rows, then the header as it was typed
    columns: Sequence[str]  # those that it was recognised by
    records: Sequence[Record]
    delimiter: str

    @property
    def header(self) -> list[str]:
        return _names(self.top[-1])

    def write(self, path: PathLike, numbers: Mapping[str, Sequence[float]]) -> None:
        """Write it with other numbers in some columns, and all else as it was."""
        places = {self.header.index(name): values for name, values in numbers.items()}
        mark = "." if "en" in self.records[0].locales and not self._has_decimal_commas() else ","
        with _writing(path) as file:
            writer = csv.writer(file, delimiter=self.delimiter, lineterminator="\n")
            writer.writerows(map(_copied, row) for row in self.top)
            for at, record in enumerate(self.records):
                cells = list(map(_copied, record.row))
                for place, values in places.items():
                    cells[place] = f"{values[at]:.{DECIMALS}f}".replace(".", mark)
                writer.writerow(cells)

    def _has_decimal_commas(self) -> bool:
        """Whole numbers do not tell, but spreadsheets use semicolons only where the comma is taken."""
        return self.delimiter == ";" and "de" in self.records[0].locales


def _copied(cell: str) -> str:
    return cell if NUMBER.fullmatch(cell) else _cell(_unescaped(cell))


def read_csv(path: PathLike, columns: Sequence[str], decimals: Sequence[str]) -> Sequence[Record]:
    """Read the rows below the header that has these columns. `decimals` names those that hold fractions."""
    return read_sheet(path, {tuple(columns): decimals}).records


def read_sheet(path: PathLike, choices: Mapping[tuple[str, ...], Sequence[str]]) -> Sheet:
    """As `read_csv`, for the first of several choices of columns that the header has, each with its decimals."""
    text = _text(Path(path))
    for delimiter in DELIMITERS:  # the right one gives the header; csv.Sniffer is misled by rows above it
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise PamregError(f"{path} is not a CSV table: {error}.") from None
        for at, (_, cells) in enumerate(lines):
            header = _names(cells)
            if columns := next(filter(set(header).issuperset, choices), None):
                body = [(line, row) for line, row in lines[at + 1 :] if any(row) and row != cells]
                records = _records(path, header, body, choices[columns], delimiter)
                return Sheet([row for _, row in lines[: at + 1]], columns, records, delimiter)
    raise PamregError(f"{path} needs a header with the columns {', '.join(next(iter(choices)))}.")


def _names(header: Sequence[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.lower()) for cell in header]


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT:
            raise PamregError(f"{path} is larger than the limit for a table, {size_text(MAX_TEXT)}.")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise PamregError(f"{path} cannot be opened: {error.strerror}.") from None
    except UnicodeError:
        raise PamregError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None


def _records(
    path: PathLike,
    header: list[str],
    body: list[tuple[int, list[str]]],
    decimals: Sequence[str],
    delimiter: str,
) -> list[Record]:
    if not body:
        raise PamregError(f"{path} has a header, but no rows below it.")
    if twice := [name for name in decimals if header.count(name) > 1]:
        raise PamregError(f"{path} has two columns named {twice[0]}.")
    if overlong := [line for line, cells in body if any(cells[len(header) :])]:
        raise PamregError(f"{path}, line {overlong[0]}: there are more cells than the header has columns.")
    rows = {line: dict(zip(header, cells, strict=False)) for line, cells in body}
    numbers = {row.get(name, "") for row in rows.values() for name in decimals}
    possible = LOCALES[:1] if delimiter == "," and "," not in "".join(numbers) else LOCALES
    locales = set(possible).intersection(*filter(None, (_readings(cell, possible) for cell in numbers)))
    return [Record(f"{path}, line {line}", rows[line], tuple(locales) or possible, cells) for line, cells in body]


def _readings(cell: str, locales: Sequence[str]) -> dict[str, float]:
    """Return the cell's value in each locale in which it is a number."""
    if tuple(locales) == LOCALES[:1] and PLAIN.fullmatch(cell):  # a table of cells has millions
        return {"en": float(cell)}
    plain = unicodedata.normalize("NFKC", cell).replace("−", "-").removeprefix("+")
    plain = re.sub(r"(?<=\d)[\s'’](?=\d{3}(?!\d))", "", plain)  # French and Swiss thousands
    values = {}
    for locale in locales:
        with suppress(ValueError, ArithmeticError):
            values[locale] = float(parse_decimal(plain, locale, strict=True))
    return {locale: value for locale, value in values.items() if math.isfinite(value)}
