"""A series as a table: which sections, in which order, at what depth and pixel size."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Part
from napari_pamreg.core.naming import named
from napari_pamreg.core.sections.gaps import cuts_of, planes_of
from napari_pamreg.core.sections.names import ENDING
from napari_pamreg.core.sections.series import Sections, as_series
from napari_pamreg.core.stack import Stack, combined


class Row(NamedTuple):
    """One section. Lengths are in micrometres, and None where they are not known."""

    file: str
    z: float | None = None
    pixel_size: float | None = None
    left_out: bool = False


@dataclass(frozen=True)
class SeriesTable:
    """The sections of a series, in cutting order. Its methods return changed copies.

    Attributes
    ----------
    rows
        For each section its `file`, `z`, `pixel_size`, and whether it is `left_out`. Without any z, the numbers
        in the names say how far apart the sections are.
    folder
        Where the files are, if the sections are files.
    """

    rows: tuple[Row, ...]
    folder: Path | None = None

    @classmethod
    def of(cls, sections: Sections, folder: Any = None) -> Self:
        """List the sections of a stack, with what it says of their depths and pixel sizes."""
        stack = named(sections, None, "sections")
        images, step = images_of(stack), stack.spacing.get(as_series(stack).along)
        planes = planes_in(stack)
        rows = [
            Row(name, step and plane * step, _pixel_size(image))
            for (name, image), plane in zip(images.items(), planes, strict=True)
        ]
        return cls(tuple(rows), folder and Path(folder))

    @property
    def kept(self) -> list[Row]:
        return [row for row in self.rows if not row.left_out]

    @property
    def cuts(self) -> list[int]:
        """Each row's number in the block."""
        return cuts_of([PurePosixPath(row.file).name for row in self.rows])

    @property
    def thickness(self) -> float | None:
        """The micrometres from one number to the next, if all the depths follow from that."""
        known = [(cut, row.z) for cut, row in zip(self.cuts, self.rows, strict=True) if row.z is not None]
        steps = [abs((b[1] - a[1]) / (b[0] - a[0])) for a, b in itertools.pairwise(known)]
        return steps[0] if steps and math.isclose(min(steps), max(steps), rel_tol=1e-6) else None

    def with_thickness(self, thickness: float | None) -> Self:
        """Set every z to the number in the section's name, or else its place, times the thickness as cut."""
        _check_length(thickness, "The thickness")
        return self._with(
            row._replace(z=thickness and cut * thickness) for row, cut in zip(self.rows, self.cuts, strict=True)
        )

    def with_pixel_size(self, size: float | None) -> Self:
        _check_length(size, "The pixel size")
        return self._with(row._replace(pixel_size=size) for row in self.rows)

    def with_row(self, index: int, **cells: Any) -> Self:
        """Change one row, as in `with_row(3, left_out=True)`."""
        _check_length(cells.get("pixel_size"), "The pixel size")
        return self._with(row._replace(**cells) if at == index else row for at, row in enumerate(self.rows))

    def with_depth(self, index: int, z: float | None) -> Self:
        """Change one row's z, and move the row if that puts it past others."""
        if all(row.z is None for row in self.rows):
            raise PamregError("Give the thickness first. It sets every z, and each can then be changed.")
        table, depths = self.with_row(index, z=z), [row.z for row in self.rows if row.z is not None]
        if any(row.z is None for row in table.rows):
            return table
        return self._with(sorted(table.rows, key=lambda row: row.z or 0, reverse=depths[-1] < depths[0]))

    def moved(self, index: int, to: int) -> Self:
        """Put one row in another place. The depths stay where they are."""
        order = [at for at in range(len(self.rows)) if at != index]
        order.insert(max(to, 0), index)
        return self._permuted(order)

    def reordered(self, order: Sequence[int]) -> Self:
        """Put the rows that are not left out in another order, such as a fit's `suggested_order`.

        The depths stay where they are, since they belong to the places in the series.
        """
        places = [at for at, row in enumerate(self.rows) if not row.left_out]
        if sorted(order) != list(range(len(places))):
            raise PamregError(f"The order must name each of the table's {len(places)} sections once, counted from 0.")
        taken = {place: places[index] for place, index in zip(places, order, strict=True)}
        return self._permuted([taken.get(at, at) for at in range(len(self.rows))])

    def planes(self) -> tuple[list[int], float | None]:
        """Return the plane of the volume for each row that is kept, and the micrometres between planes."""
        if not self.kept:
            raise PamregError("Every section of the table is left out.")
        depths = [row.z for row in self.kept if row.z is not None]
        if not depths:
            planes = [plane for plane, row in zip(planes_of(self.cuts)[0], self.rows, strict=True) if not row.left_out]
            return [plane - planes[0] for plane in planes], None
        if unknown := [row.file for row in self.kept if row.z is None]:
            raise PamregError(f"{unknown[0]} has no z. Give one for every section, or for none.")
        for before, row in itertools.pairwise(self.kept):
            if (row.z - before.z) * (depths[-1] - depths[0]) <= 0:  # type: ignore[operator]
                raise PamregError(
                    f"The order and z disagree: {row.file}, at z {row.z:g}, follows {before.file}, at {before.z:g}. "
                    "Change one of them, or leave one column empty."
                )
        # Rows that are left out keep their planes, if they lie on one grid with the others.
        every = [row.z for row in self.rows if row.z is not None]
        is_steady = len(set(every)) == len(every) and every in (sorted(every), sorted(every)[::-1])
        grid = every if is_steady else depths
        planes, step = planes_of(grid)
        kept = [planes[grid.index(depth)] for depth in depths]
        return [plane - kept[0] for plane in kept], step if len(grid) > 1 else None

    def gaps(self) -> str:
        """Say how many planes of the volume have no section, if any."""
        planes = self.planes()[0] if self.rows else [-1]
        missing = planes[-1] + 1 - len(self.kept)
        return f"{len(self.kept)} sections span {planes[-1] + 1} planes, so the volume has {missing} gaps." * bool(
            missing
        )

    def arranged(self, sections: Sections) -> Stack:
        """Return the table's sections, picked by name from a stack: in its order, with its depths and pixel sizes."""
        planes, step = self.planes()
        images, sizes = images_of(named(sections, None, "sections")), self._pixel_sizes()
        parts = {}
        for name, size in zip(self.names_among(list(images)), sizes, strict=True):
            image = images[name]
            parts[name] = replace(image, spacing={**image.spacing, "Y": size, "X": size}) if size else image
        stack = combined(parts)
        spacing = {**stack.spacing, **({"I": step} if step else {})}
        return replace(stack, spacing=spacing, names=tuple(parts), planes=tuple(planes))

    def names_among(self, names: Sequence[str]) -> list[str]:
        """Return the name that each kept row stands for. Folders, endings and case need not agree."""
        by_key = {_key(name): name for name in names}
        found = []
        for row in self.kept:
            unnumbered = _key(row.file).partition("_")[2]  # a folder that we wrote puts a number before each name
            if not (name := row.file if row.file in names else by_key.get(_key(row.file), by_key.get(unnumbered))):
                raise PamregError(f"The table lists {row.file}, which is not among these sections.")
            found.append(name)
        if len(set(found)) < len(found):
            raise PamregError(f"The table lists {max(found, key=found.count)} twice.")
        return found

    def _pixel_sizes(self) -> list[float | None]:
        """A size that is typed once holds for all."""
        sizes = [row.pixel_size for row in self.kept]
        if len(given := set(sizes) - {None}) == 1:
            return [*given] * len(sizes)
        if given and None in sizes:
            raise PamregError(f"{self.kept[sizes.index(None)].file} has no pixel size, and those of the others differ.")
        return sizes

    def _permuted(self, order: Sequence[int]) -> Self:
        return self._with(self.rows[index]._replace(z=row.z) for index, row in zip(order, self.rows, strict=True))

    def _with(self, rows: Iterable[Row]) -> Self:
        return replace(self, rows=tuple(rows))


def images_of(stack: Stack) -> dict[str, Stack]:
    """Return each section as an image of its own, by name. No pixels are read."""
    series = as_series(stack)
    plane = {letter: step for letter, step in stack.spacing.items() if letter != series.along}
    files = list(stack.parts.values()) if len(stack.parts) == len(series) else []
    images = []
    for index, section in enumerate(series.sections):
        key = [index if letter == section.along else slice(None) for letter in section.axes]
        data, *levels = (Part(level, key) for level in (section.data, *(stack.levels if section.along else ())))
        own = files[index] if files else Stack(data, section.own_axes, levels=tuple(levels))
        images.append(Stack(data, section.own_axes, {**own.spacing, **plane}, stack.channels, levels=own.levels))
    return dict(zip(names_in(stack, files=True), images, strict=True))


def names_in(stack: Stack, files: bool = False) -> list[str]:
    """Return the sections' names or, with `files`, those of their files. Sections that have none are numbered."""
    count = len(as_series(stack))
    choices = (stack.parts, stack.names) if files else (stack.names, stack.parts)
    return list(next((names for names in choices if len(set(names)) == count), map(str, range(count))))


def planes_in(stack: Stack) -> list[int]:
    """Return each section's plane in the volume: by the table that it was read from, or else by its name."""
    names = names_in(stack)
    is_sound = len(stack.planes) == len(names) and all(a < b for a, b in itertools.pairwise((-1, *stack.planes)))
    return list(stack.planes) if is_sound else planes_of(cuts_of(names))[0]


def _key(name: str) -> str:
    return ENDING.sub("", PurePosixPath(name).name).casefold()


def _pixel_size(image: Stack) -> float | None:
    down, across = image.spacing.get("Y"), image.spacing.get("X")
    return across if down and across and math.isclose(down, across, rel_tol=1e-3) else None


def _check_length(value: float | None, name: str) -> None:
    if value is not None and not 0 < value < math.inf:
        raise PamregError(f"{name} must be more than 0 µm, not {value:g}.")
