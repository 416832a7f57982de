"""The table of a series as CSV, and the sections that it lists."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from pathlib import Path, PurePosixPath

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.sections.gaps import cuts_of, planes_of
from napari_pamreg.core.sections.volume.table import Row, SeriesTable
from napari_pamreg.core.stack import Stack
from napari_pamreg.core.storage import PathLike
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.opening import open_file, stacked
from napari_pamreg.io.paths import format_of, stem, visible
from napari_pamreg.io.request import Request
from napari_pamreg.io.spreadsheet import Record, read_csv, write_csv

COLUMNS = ("file", "order", "z_um", "pixel_size_um", "left_out")
FILE_HEADINGS = ("file", "filename", "file_name", "files", "image", "path", "name")
UNITS = {"nm": 1e-3, "um": 1, "μm": 1, "micron": 1, "microns": 1, "mm": 1e3}
UNIT = f"(?P<unit>{'|'.join(UNITS)})(/p(x|ixel))?"
HEADINGS = {
    "order": "order",
    "z": "z|depth|z_?pos(ition)?",
    "pixel_size": "pixel_?size|pixel_width|resolution|mpp",
    "left_out": "left_?out(_or_not)?|leave_out|excluded?|skip|omit",
    "kept": "included?|use|keep",
}
YES = ("yes", "y", "true", "1", "x", "✓", "left out", "exclude", "excluded", "wahr", "vrai", "ja", "oui")
NO = ("no", "n", "false", "0", "falsch", "faux", "nein", "non")
EMPTY = ("", "-", "–", "na", "n/a", "nan")


def is_table(path: Path) -> bool:
    return path.suffix.lower() == ".csv" and path.is_file()


def write_series(path: PathLike, table: SeriesTable) -> None:
    """Write a series' table as CSV. Its files are named from the folder that the table is in, so both can move."""
    home = Path(path).absolute().parent

    def seen_from_home(file: str) -> str:
        if not table.folder:
            return file
        with suppress(ValueError):  # on another drive
            return Path(os.path.relpath(table.folder / file, home)).as_posix()
        return (table.folder / file).absolute().as_posix()

    def rounded(length: float | None) -> str | float | None:
        return length and float(f"{length:.10g}")

    rows = (
        (seen_from_home(row.file), order, rounded(row.z), rounded(row.pixel_size), "yes" if row.left_out else "no")
        for order, row in enumerate(table.rows)
    )
    write_csv(path, (dict(zip(COLUMNS, row, strict=True)) for row in rows), COLUMNS)


def read_series(path: PathLike) -> SeriesTable:
    """Read a series' table. Only the column `file` is needed. The rows go by `order`, or else by z, or as they come."""
    heading, records = _records(path)
    columns = _columns(path, records)
    lengths = [columns[meaning] for meaning in ("z", "pixel_size") if meaning in columns]
    records = read_csv(path, [heading], lengths)  # again, so that these columns settle the decimal mark together
    rows = [_row(record, heading, columns) for record in records]
    counts = Counter(row.file for row in rows)
    for record, row in zip(records, rows, strict=True):
        if counts[row.file] > 1:
            raise record.error(f"{row.file} is listed more than once")
    places = _places(records, rows, columns.get("order", ""))
    table = SeriesTable(
        tuple(row for _, row in sorted(zip(places, rows, strict=True), key=itemgetter(0))), Path(path).parent
    )
    try:
        table.planes()
    except PamregError as error:
        raise PamregError(f"{path}: {error}") from None
    return table


def _records(path: PathLike) -> tuple[str, Sequence[Record]]:
    errors = []
    for heading in FILE_HEADINGS:
        try:
            return heading, read_csv(path, [heading], ())
        except PamregError as error:
            errors.append(error)
    raise next((error for error in errors if "needs a header" not in str(error)), errors[0])


def _columns(path: PathLike, records: Sequence[Record]) -> dict[str, str]:
    """Return the heading of each column that the table has, by its meaning."""
    columns: dict[str, str] = {}
    for heading in dict.fromkeys(heading for record in records for heading in record.cells):
        for meaning, pattern in HEADINGS.items():
            if re.fullmatch(f"({pattern})(_(in_)?{UNIT})?", _plain(heading)):
                if meaning in columns:
                    raise PamregError(f"{path} has two columns for {meaning}: {columns[meaning]} and {heading}.")
                columns[meaning] = heading
        is_length = re.fullmatch(f"({HEADINGS['z']}|{HEADINGS['pixel_size']})_?[(\\[].*", heading)
        if is_length and heading not in columns.values():
            raise PamregError(f"{path}: give the column {heading} in nm, µm or mm.")
    return columns


def _plain(heading: str) -> str:
    return "_".join(re.findall(r"[^\W_]+(?:/p[a-z]+)?", unicodedata.normalize("NFKC", heading)))


def _row(record: Record, heading: str, columns: dict[str, str]) -> Row:
    if not (file := record.text(heading).strip('"').replace("\\", "/")):
        raise record.error("the row names no file")
    size = _length(record, columns.get("pixel_size"))
    if size is not None and size <= 0:
        raise record.error(f"the pixel size must be more than 0, not {size:g}")
    is_left_out = "left_out" in columns and _is_yes(record, columns["left_out"])
    is_dropped = "kept" in columns and not _is_yes(record, columns["kept"])
    return Row(file, _length(record, columns.get("z")), size, is_left_out or is_dropped)


def _length(record: Record, column: str | None) -> float | None:
    """Return a cell in micrometres. Its unit may follow the number, or the heading."""
    if column is None or (text := unicodedata.normalize("NFKC", record.text(column)).lower()) in EMPTY:
        return None
    unit = re.search(f"\\s*{UNIT}$", text)
    number = replace(record, cells={column: text[: unit.start()] if unit else text}).number(column)
    unit = unit or re.search(f"_{UNIT}$", _plain(column))
    return number * UNITS[unit["unit"] if unit else "um"]


def _is_yes(record: Record, column: str) -> bool:
    if (text := record.text(column).lower()) not in (*YES, *NO, *EMPTY):
        raise record.error(f"column {column} needs yes or no, not {text!r}")
    return text in YES


def _places(records: Sequence[Record], rows: list[Row], column: str) -> list[float]:
    """Return what the rows are sorted by. One that is left out, and has no place, stays after the row above it."""
    given: list[float | None] = [row.z for row in rows]
    if column and any(record.text(column) for record in records):
        skipped = [
            row.left_out and record.text(column).lower() in EMPTY for record, row in zip(records, rows, strict=True)
        ]
        given = [None if skip else record.number(column) for record, skip in zip(records, skipped, strict=True)]
        counts = Counter(place for place, row in zip(given, rows, strict=True) if not row.left_out)
        for record, place in zip(records, given, strict=True):
            if counts[place] > 1:
                raise record.error(f"two sections have the order {place:g}")
    elif (depths := [z for z in given if z is not None]) == sorted(depths, reverse=True):
        given = [None] * len(rows)
    places = [-float("inf")]
    for place in given:
        places.append(places[-1] if place is None else place)
    return places[1:]


def files_listed(path: Path) -> list[Path]:
    """List those files of a table that can be found."""
    files = []
    with suppress(PamregError):
        for row in read_series(path).rows:
            with suppress(PamregError):
                files.append(_found(path.parent, row.file))
    return files


def _found(folder: Path, file: str) -> Path:
    """A name may be typed without its ending, in another case, or without the folder beside the table that holds it."""
    if (path := folder / file).exists():
        return path

    def among(place: Path) -> list[Path]:
        name = unicodedata.normalize("NFC", path.name).casefold()
        images = (each for each in (visible(place) if place.is_dir() else ()) if format_of(each))
        return [each for each in images if name in (_folded(each.name), _folded(stem(each)))]

    matches = among(path.parent)
    if not matches and "/" not in file:
        matches = [each for place in visible(folder) for each in among(place)]
    if len(matches) != 1:
        problem = f"could be {' or '.join(map(str, matches[:2]))}" if matches else f"is not in {folder.absolute()}"
        raise PamregError(f"The table lists {file}, which {problem}.")
    return matches[0]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def open_table(path: Path, request: Request | None = None) -> tuple[SeriesTable, Stack]:
    """Return a table, with its rows named as its files are, and their images. One that is left out need not exist."""
    table, request = read_series(path), request or Request(Layout())
    paths, images = {}, {}
    for row in table.rows:
        with suppress(*[PamregError] * row.left_out):
            found = _found(path.parent, row.file)
            if (image := open_file(found, request)).variables or isinstance(image.data, list):
                raise PamregError(f"{found} holds several images. Choose one with the variable option.")
            paths[row], images[row] = found, image
    names = {row: row.file for row in table.rows}
    if len(homes := {found.parent for found in paths.values()}) == 1:
        names = {row: paths[row].name if row in paths else PurePosixPath(row.file).name for row in table.rows}
        table = SeriesTable(tuple(row._replace(file=name) for row, name in names.items()), *homes)
    return table, stacked(path, {names[row]: image for row, image in images.items()})


def open_series(path: Path, request: Request) -> Stack:
    """Stack the sections that a table keeps."""
    table, images = open_table(path, request)
    stack = replace(table.arranged(images), remarks=images.remarks)
    planes = list(stack.planes)
    if planes[-1] >= len(planes) and planes != planes_of(cuts_of(stack.names))[0]:  # a fit tells of gaps in the names
        remark = (
            f"The {len(planes)} sections of {path.name} span {planes[-1] + 1} planes, which their volume will have."
        )
        stack = replace(stack, remarks=(*stack.remarks, remark))
    return stack
