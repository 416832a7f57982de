"""What a file does not say about itself. A rig's layout is saved once, as JSON, and reused."""

import json
import math
import re
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from napari_pamreg.core.axes import checked
from napari_pamreg.core.echoes.settings import SOFT_TISSUE, SamplingRate, SoundSpeed, depth_step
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
        "One may be -1, for as many as the file holds. If that is the first, an aborted file gives what is complete.",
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
    interval: float | None = Field(None, gt=0, description="Seconds between frames, in place of the file's.")
    sampling_rate: SamplingRate = None
    sound_speed: SoundSpeed = SOFT_TISSUE
    wavelengths: int = Field(
        1,
        ge=1,
        le=64,
        description="How many wavelengths take turns. Each becomes a channel. The shape counts them all.",
    )
    turns: Literal["pulse", "line", "line-pair"] = Field(
        "pulse",
        description="How long a wavelength's turn lasts. A line-pair is a line there and a line back.",
    )
    photodiode_samples: str | None = Field(
        None,
        description="Where in each A-line a photodiode's reading is stored, counted from 0: one sample, such as 1023, "
        "or the first and last of its pulse, such as 0-31. The rest of the A-line is divided by it.",
    )
    photodiode_channel: int | None = Field(
        None,
        ge=0,
        description="The channel, counted from 0, that records a photodiode's pulse. "
        "The other channels' A-lines are divided by its height.",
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

    @field_validator("photodiode_samples", mode="before")
    @classmethod
    def _check_photodiode_samples(cls, samples: Any) -> str | None:
        if samples is None or samples == "":
            return None
        text = "-".join(map(str, samples)) if isinstance(samples, tuple | list) else str(samples)
        found = re.fullmatch(r"\s*([0-9]{1,9})(?:\s*(?:[-–]|to)\s*([0-9]{1,9}))?\s*", text)
        if not found or int(found[1]) > int(found[2] or found[1]):
            raise ValueError("give one sample, such as 1023, or the first and the last, such as 0-31")
        return "-".join(filter(None, found.groups()))

    @model_validator(mode="after")
    def _depth_is_given_once(self) -> Self:
        if self.z_step and self.sampling_rate:
            raise ValueError("Give the z_step option or the sampling_rate option, not both")
        return self

    @property
    def depth_step(self) -> float | None:
        return self.z_step or depth_step(self.sampling_rate, self.sound_speed)

    @property
    def is_open_ended(self) -> bool:
        """Whether the slowest axis is as long as the file allows, so that a scan may have stopped anywhere."""
        return (self.shape or "").startswith("-")

    def sizes(self, samples: int) -> tuple[int, ...]:
        """Return the shape, with a -1 replaced by the count that this many samples complete."""
        sizes = [int(size) for size in (self.shape or "-1").split(",")]
        return tuple(max(1, samples // -math.prod(sizes)) if size < 0 else size for size in sizes)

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
