"""The boxes around the sections of some slides, as CSV."""

from collections.abc import Sequence
from pathlib import Path

from napari_pamreg.core.sections.slides.boxes import Box
from napari_pamreg.core.storage import PathLike
from napari_pamreg.io.paths import stem
from napari_pamreg.io.spreadsheet import read_csv, write_csv


def write_boxes(path: PathLike, boxes: Sequence[Box], slides: Sequence[str]) -> None:
    """Write a row for each section, in their order, with the name of its slide."""
    write_csv(path, (box._asdict() | {"slide": slides[box.slide]} for box in boxes), Box._fields)


def read_boxes(path: PathLike, slides: Sequence[str]) -> list[Box]:
    """Read the boxes in the order of the rows, for slides of these names."""
    boxes, names = [], [name.casefold() for name in slides]
    for record in read_csv(path, Box._fields, Box._fields[1:]):
        name = record.text("slide").casefold()
        if (name := name if name in names else stem(Path(name))) not in names:
            raise record.error(f"there is no slide {record.text('slide')!r}. The first is {slides[0]!r}")
        boxes.append(Box(names.index(name), *(round(record.number(side)) for side in Box._fields[1:])))
    return boxes
