"""Where the pictures of volumes are written: their amplitude, their depth, and a figure of both."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from napari_pamreg.io.paths import check_output, stem, writer_of


class PictureFiles(NamedTuple):
    amplitude: Path
    depth: Path
    figure: Path  # of one plane
    figures: Path  # of several frames or channels

    @classmethod
    def of(cls, amplitude: Path) -> Self:
        """Name the other files after the amplitude's."""
        ending, base = amplitude.name.removeprefix(stem(amplitude)), stem(amplitude).removesuffix("_amplitude")
        others = (f"{base}_depth{ending}", f"{base}_figure.png", f"{base}_figure.tif")
        return cls(amplitude, *map(amplitude.with_name, others))

    @classmethod
    def in_batch(cls, output: Path) -> Self:
        """A folder of their own keeps them from taking the name of another input's output."""
        return cls.of(output.parent / "pictures" / f"{stem(output)}_amplitude.ome.tif")

    def check(self, inputs: Sequence[Path] = (), *, overwrite: bool) -> None:
        """Refuse them all if one would cost a file."""
        writer_of(self.amplitude)
        for path in self:
            check_output(path, inputs, overwrite=overwrite)
