"""The result of aligning sections: a frozen value that maps points, resamples data and can be saved."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from napari_pamreg.core.arrays import Output
from napari_pamreg.core.labels import holds_labels, labels_or_doubt
from napari_pamreg.core.lazy import LazyArray
from napari_pamreg.core.naming import is_described, named
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.sections import fit_file
from napari_pamreg.core.sections.apply.render import render
from napari_pamreg.core.sections.gaps import gaps_in
from napari_pamreg.core.sections.geometry import Extent
from napari_pamreg.core.sections.links import Link
from napari_pamreg.core.sections.names import in_order_of
from napari_pamreg.core.sections.repair import corrections
from napari_pamreg.core.sections.series import Sections, as_series
from napari_pamreg.core.sections.sharing import Sharing
from napari_pamreg.core.sections.stack.order import cutting_order, twins
from napari_pamreg.core.sections.summary import explained, in_runs, listed
from napari_pamreg.core.sections.transforms import is_mirrored
from napari_pamreg.core.settings import ApplySettings
from napari_pamreg.core.stack import Stack
from napari_pamreg.core.storage import FORMAT, PathLike, Stored, store


@dataclass(frozen=True, eq=False, repr=False)
class SectionFit(Sharing):
    """Where each section of a series lies on the reference section.

    Points are (y, x) at pixel centres. A section that could not be placed is named in `failed`. It keeps
    its slot, where it is drawn unturned in the middle of the nearest placed section.
    """

    KIND: ClassVar[str] = "section fit"

    def __repr__(self) -> str:
        return f"<SectionFit: {self.summary()}>"

    @property
    def quality(self) -> np.ndarray:
        """How well each section matches its best neighbour, from 0 for not at all to 1 for identical."""
        return self.placement.quality.copy()

    @property
    def status(self) -> tuple[str, ...]:
        """For each section: reference, placed, doubtful, manual, excluded or failed."""
        return self.placement.status

    @property
    def reasons(self) -> tuple[str, ...]:
        """For each section, why it has its status or how it lay. Empty if there is nothing to say."""
        return self.placement.reasons

    @property
    def failed(self) -> list[int]:
        """The sections that could not be placed."""
        return self._with_status("failed")

    @property
    def doubtful(self) -> list[int]:
        """The sections that were placed on weak evidence, or lie wrong in part, and need a look."""
        torn = self.measurements.pieces.get(self.reference)
        is_torn = torn is not None and torn.doubt(self.settings.moves_pieces)
        is_doubtful = is_torn or self.reference in self.measurements.crowded
        return sorted([*self._with_status("doubtful"), *([self.reference] if is_doubtful else [])])

    @property
    def fitted_nothing(self) -> bool:
        """Whether sections failed, and none but the reference was placed."""
        return bool(self.failed) and len(self.failed) + len(self.excluded) == len(self) - 1

    @property
    def mended(self) -> list[int]:
        """The sections whose pieces were put together."""
        pieces = self.measurements.pieces if self.settings.moves_pieces else {}
        return sorted(index for index, found in pieces.items() if len(found) > 1)

    @property
    def repaired(self) -> list[int]:
        """The sections whose pose was corrected with `repair`."""
        return sorted(self.measurements.corrected)

    @property
    def excluded(self) -> list[int]:
        """The sections that `repair` was told to leave out."""
        return self._with_status("excluded")

    @property
    def flipped(self) -> list[int]:
        """The sections that lie on the other face from the reference."""
        return np.flatnonzero(is_mirrored(self.placement.matrices)).tolist()

    @property
    def suggested_order(self) -> list[int]:
        """The indices in the order in which the sections seem to have been cut: 0, 1, 2, ... if it looks right."""
        return list(self._order)

    @property
    def looks_out_of_order(self) -> bool:
        return self._order != sorted(self._order)

    @property
    def duplicates(self) -> list[tuple[int, int]]:
        """The pairs that seem to be one section, scanned twice."""
        return list(self._twins)

    @property
    def flagged(self) -> list[int]:
        """The sections that need a look: failed, doubtful, out of order or scanned twice."""
        misplaced = (index for place, index in enumerate(self.suggested_order) if index != place)
        return sorted(
            {*self.failed, *self.doubtful, *misplaced, *(index for pair in self.duplicates for index in pair)}
        )

    def summary(self) -> str:
        """Say in a few sentences what was placed, and what needs a look."""
        placed = len(self) - len(self.failed) - len(self.excluded)
        sentences = [
            f"Placed {placed} of {len(self)} section{'s' * (len(self) > 1)} on section {self.reference} "
            f"with the {self.settings.model} model."
        ]
        sentences += explained("failed", "Also failed", self.failed, self.reasons)
        sentences += explained("is doubtful", "Also doubtful", self.doubtful, self.reasons)
        sentences += listed("Put together from pieces", self.mended)
        sentences += listed("Face down", self.flipped) + listed("Excluded", self.excluded)
        if self.looks_out_of_order:
            sentences += listed(
                "Nothing was reordered, but the cutting order seems to be", in_runs(self.suggested_order)
            )
        sentences += listed("These seem to be one section scanned twice", [f"{a} and {b}" for a, b in self.duplicates])
        return " ".join(sentences + gaps_in(self.names))

    def origin(
        self, sections: Sections | None = None, *, axes: str | None = None, canvas: Extent = "union"
    ) -> tuple[int, int]:
        """Return the reference's (y, x) at pixel (0, 0) of the output, at the resolution of `sections`."""
        shapes = self.shapes if sections is None else as_series(self.as_fitted(sections, axes)).shapes
        return self.layout(shapes, canvas)[1].origin

    def output_shape(self, sections: Sections, *, axes: str | None = None, canvas: Extent = "union") -> tuple[int, ...]:
        """Return the shape of what `apply` gives: the input's axes, with Y and X those of the canvas."""
        series = as_series(self.as_fitted(sections, axes))
        return series.output_shape(self.layout(series.shapes, canvas)[1].shape)

    def apply(
        self,
        sections: Sections,
        *,
        axes: str | None = None,
        labels: bool | None = None,
        canvas: Extent = "union",
        out: Output | None = None,
        progress: Progress | None = None,
    ) -> Any:
        """Resample the fitted sections, or other data of the same geometry, into one aligned array.

        A `Stack` gives a `Stack`, with the reference section's pixel size.

        Parameters
        ----------
        sections
            As for `fit_sections`. They may have other channels, and a higher or lower resolution.
        axes
            As for `fit_sections`. The result has the same axes; those of a list follow a new first axis.
        labels
            Take the nearest pixel and fill with 0, so that no new value appears. Otherwise
            interpolation is cubic and each section is surrounded by its own background.
            By default, if the data clearly is a mask. Data that only may be one takes the nearest pixel within its
            own background, with a warning.
        canvas
            "union" crops nothing. "reference" is the reference section's own rectangle.
        out
            An array of `output_shape`, which may be on disk, to fill tile by tile and return.
        """
        series = as_series(stack := self.as_fitted(sections, axes))
        out = render(series, *self.layout(series.shapes, canvas), labels_or_doubt(stack, labels), out, progress)
        if not is_described(sections):
            return out
        return replace(self.empty_result(stack, ApplySettings(canvas=canvas)), data=out)

    def as_fitted(self, sections: Sections, axes: str | None = None) -> Stack:
        """Return the sections as a stack. Files whose names hold the fitted ones' numbers are put in their order."""
        return in_order_of(named(sections, axes, "sections"), self.names)

    def adapted_to(self, stack: Stack, options: ApplySettings) -> Self:
        self.magnification(as_series(self.as_fitted(stack)).shapes)
        return self

    def empty_result(self, stack: Stack, options: ApplySettings) -> Stack:
        stack = self.as_fitted(stack)
        parts = list(stack.parts.values())  # those of different pixel sizes end up on the reference's grid
        spacing = {**parts[self.reference].spacing, **stack.spacing} if len(parts) == len(self) else stack.spacing
        data = LazyArray(self.output_shape(stack, canvas=options.canvas), as_series(stack).dtype)
        return replace(stack, data=data, spacing=spacing, levels=())

    def fill(self, out: Output, stack: Stack, options: ApplySettings, progress: Progress | None = None) -> None:
        labels = holds_labels(self.as_fitted(stack), options.labels)
        self.apply(stack, labels=labels, canvas=options.canvas, out=out, progress=progress)

    def render(
        self,
        sections: Sections,
        index: int,
        *,
        axes: str | None = None,
        labels: bool | None = None,
        canvas: Extent = "union",
    ) -> np.ndarray:
        """Return one section of what `apply` gives, reading no other."""
        series, index = as_series(stack := self.as_fitted(sections, axes)), self.checked(index)
        warps, area = self.layout(series.shapes, canvas)
        return np.asarray(render(series.alone(index), [warps[index]], area, labels_or_doubt(stack, labels)))

    def repair(
        self,
        sections: Sections | None = None,
        *,
        axes: str | None = None,
        exclude: Iterable[int] = (),
        include: Iterable[int] = (),
        reference: int | None = None,
        section: int | None = None,
        flip: bool = False,
        pose: ArrayLike | None = None,
        points: tuple[ArrayLike, ArrayLike] | None = None,
        neighbour: int | None = None,
        weights: PathLike | None = None,
        progress: Progress | None = None,
    ) -> "SectionFit":
        """Return a corrected fit, solved again from the stored links. This one is unchanged.

        Parameters
        ----------
        sections, axes
            The fitted images. With them a corrected section is matched again from the pose given, and
            only it and its neighbours are read. Without them, or if nothing matches, the pose is final.
        exclude, include
            Sections to leave out of the solution, and excluded ones to take back.
        reference
            The section to pin.
        section
            The section that one of `flip`, `pose` and `points` corrects.
        flip
            Turn it face over.
        pose
            Its rough 3 × 3 matrix into the reference's pixels, as in `matrices`.
        points
            (K, 2) points in its pixels, and the same landmarks in the pixels of `neighbour`.
        neighbour
            The placed section that `points` refers to. By default the reference.
        weights
            Where the ResNet50 weights are on this computer. Only `flip` with the images uses them.
        """
        measurements = self.measurements
        if section is not None or flip or pose is not None or points is not None:
            series = None if sections is None else as_series(self.as_fitted(sections, axes))
            measurements = corrections.corrected(
                self, series, section, flip, pose, points, neighbour, weights, progress
            )
        return SectionFit(*corrections.solved_again(self, measurements, exclude, include, reference), self.names)

    def save(self, path: PathLike) -> None:
        """Write the fit, with all that `repair` needs. `load_fit` opens it."""
        store(path, *self.to_stored()[:3])

    def to_stored(self) -> Stored:
        record, arrays = fit_file.pack(self.settings, self.measurements, self.placement)
        return Stored(self.KIND, record | {"names": self.names}, arrays, FORMAT)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        """Rebuild a saved fit. Raises ValueError or LookupError if its parts do not fit together."""
        return cls(*fit_file.unpack(stored), tuple(map(str, stored.record.get("names", ()))))

    @cached_property
    def _order(self) -> list[int]:
        return cutting_order(self._included_links, len(self))

    @cached_property
    def _twins(self) -> list[tuple[int, int]]:
        return twins(self._included_links, self._order)

    @property
    def _included_links(self) -> list[Link]:
        excluded = self.measurements.excluded.tolist()
        return [link for link in self.measurements.links if not (excluded[link.fixed] or excluded[link.moving])]

    def _with_status(self, wanted: str) -> list[int]:
        return [index for index, status in enumerate(self.status) if status == wanted]
