"""What a file does not say about itself. A rig's layout is saved once, as JSON, and reused."""

import json
import math
import re
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator

from napari_pamreg.core.axes import checked
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.settings import Settings

LONGEST_FILE = 10**5  # bytes

SampleType = Literal["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float32", "float64"]


class Layout(Settings):
    """How to read a file. A headerless one needs `shape` and `dtype`; most others need nothing."""

    axes: str | None = Field(
        None,
        description="A letter for each axis, in place of the file's own, such as TCYX or YXA: Y and X the "
        "plane, T time, Z depth or section, C channel, S colour, A the samples of an A-line.",
    )
    variable: str | None = Field(
        None,
        description="Which array or scene to read from a file that holds several. With all, the scenes are stacked.",
    )
    shape: str | None = Field(
        None,
        description="The sizes of a raw or TDMS file's axes, slowest first, such as 500,400,1024. "
        "One may be -1, for as many as the file holds.",
    )
    dtype: SampleType | None = Field(None, description="The type of a raw file's samples.")
    byte_order: Literal["little", "big"] = Field(
        "little", description="The byte order of a raw file. LabVIEW writes big by default."
    )
    header_bytes: int = Field(0, ge=0, le=10**12, description="Bytes to skip at the start of a raw file.")
    y_step: float | None = Field(None, gt=0, description="Micrometres between rows, in place of the file's.")
    x_step: float | None = Field(None, gt=0, description="Micrometres between columns, likewise.")
    z_step: float | None = Field(
        None, gt=0, description="Micrometres between sections, depths or A-line samples, likewise."
    )

    @field_validator("axes")
    @classmethod
    def _check_axes(cls, axes: str | None) -> str | None:
        return checked(axes) if axes and axes.strip() else None

    @field_validator("shape", mode="before")
    @classmethod
    def _check_shape(cls, shape: Any) -> str | None:
        if shape is None or shape == "":
            return None
        text = ",".join(map(str, shape)) if isinstance(shape, tuple | list) else str(shape)
        text = ",".join(re.split(r"[\s,;xX×*]+", text.strip("()[] ")))
        if not re.fullmatch(r"((-1|[1-9][0-9]{0,12}),){2,8}", f"{text},") or text.count("-") > 1:
            raise ValueError("give 2 to 8 positive sizes, such as 500,400,1024; one may be -1")
        return text

    @field_validator("variable")
    @classmethod
    def _blank_is_none(cls, variable: str | None) -> str | None:
        return variable or None

    @field_validator("dtype", mode="before")
    @classmethod
    def _name_dtype(cls, dtype: Any) -> Any:
        """Take `np.int16` for "int16", and a native `np.dtype` likewise."""
        return dtype if dtype is None else getattr(dtype, "__name__", str(dtype))

    def sizes(self, samples: int) -> tuple[int, ...]:
        """Return the shape, with a -1 replaced by the count that comes closest to this many samples."""
        sizes = [int(size) for size in (self.shape or "-1").split(",")]
        return tuple(max(1, round(samples / -math.prod(sizes))) if size < 0 else size for size in sizes)

    def save(self, path: str | PathLike[str]) -> None:
        from napari_pamreg.core.atomic import atomic  # loads NumPy, which `pamreg --help` must not

        with atomic(path) as scratch:
            scratch.write_text(self.model_dump_json(indent=2, exclude_none=True) + "\n", "utf-8")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        try:
            with Path(path).open("rb") as file:
                return cls.of(**json.loads(file.read(LONGEST_FILE)))
        except OSError as error:
            raise PamregError(f"{path} cannot be opened: {error.strerror}.") from error
        except (ValueError, TypeError, RecursionError) as error:
            raise PamregError(f"{path} is not a valid layout file: {' '.join(str(error).split())}") from error
