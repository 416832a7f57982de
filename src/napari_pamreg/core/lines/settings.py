"""The options of line correction and of its training."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from napari_pamreg.core.axes import JobName
from napari_pamreg.core.echoes.settings import Gate
from napari_pamreg.core.settings import Device, Settings

Axes = Annotated[
    str | None,
    Field(
        description="One letter an axis, such as TCYX: Y and X are the plane, C channels, S RGB samples, "
        "A the samples of an A-line, and any other letter frames. By default a Stack's own, or frames before YX."
    ),
]
Lines = Annotated[
    Literal["auto", "columns", "rows"],
    Field(description="Whether the scan lines are the image's columns or its rows. Line 0 is a forward line."),
]
Mirrored = Annotated[
    Literal["auto", "yes", "no"],
    Field(description="Whether the backward lines are stored end to start, as they were scanned."),
]


class LineSettings(Settings):
    """Options of `fit_lines`."""

    job: ClassVar[JobName] = "lines"

    axes: Axes = None
    lines: Lines = "auto"
    method: Literal["sasnet", "geometry", "move", "paper"] = Field(
        "sasnet",
        description="move only puts the samples in their places. geometry also matches the directions' brightness, "
        "and sasnet their blur and noise. paper is the published network alone, and needs weights.",
    )
    anchor: Literal["middle", "forward"] = Field(
        "middle",
        description="Where the scene lies. middle gives each direction half the lag. forward keeps the direction of "
        "the first line where it is, for rigs whose forward pass is the reference.",
    )
    denoise: bool = Field(False, description="Also take the noise out of both directions, with the sasnet method.")
    counts: Literal["auto", "yes", "no"] = Field(
        "auto",
        description="Whether the values are photon counts, which are only moved, so that they stay whole and keep "
        "Poisson's variance.",
    )
    motion: Literal["none", "rigid", "elastic"] = Field(
        "none",
        description="Also align the frames of a time series to each other.",
    )
    mirrored: Mirrored = "auto"
    lag: float | None = Field(
        None,
        description="Use this lag instead of measuring it: the pixels that the odd lines must move, down a column or "
        "right along a row, to match the even lines.",
    )
    slow_axis: Literal["auto", "one-way", "two-way"] = Field(
        "auto",
        description="two-way means that every second frame is scanned from its last line to its first.",
    )
    sweep: float | None = Field(
        None,
        gt=0,
        le=1,
        description="For a resonant or other sine scanner: the share of half a period that a line covers, such as "
        "0.7. The result is evenly spaced.",
    )
    positions: Path | tuple[float, ...] | None = Field(
        None,
        description="An encoder's position, in any unit, at each sample of a forward line: a text file with one "
        "number a row, a fit that was made with one or, in Python, the numbers. The result is evenly spaced.",
    )
    gate: Gate = None
    weights: Path | None = Field(
        None, description="Weights from training, or a fit that was made with some. The paper method needs them."
    )
    device: Device = "auto"

    @field_validator("positions", mode="before")
    @classmethod
    def _arrays_are_numbers(cls, positions: Any) -> Any:
        return positions.ravel().tolist() if hasattr(positions, "ravel") else positions

    @model_validator(mode="after")
    def _options_suit_the_method(self) -> Self:
        if self.method == "paper" and self.weights is None:
            raise ValueError("The paper method needs weights: train them first, with that method")
        if self.method in ("geometry", "move") and self.weights is not None:
            raise ValueError(f"The {self.method} method has no network, so it takes no weights")
        if self.denoise and self.method != "sasnet":
            raise ValueError("The denoise option needs the sasnet method")
        if self.sweep and self.positions is not None:
            raise ValueError("Give the sweep option or the positions option, not both")
        if self.method == "paper" and (self.sweep or self.positions or self.slow_axis == "two-way"):
            raise ValueError("The paper method is the network alone, so it cannot undo a sweep or a two-way slow axis")
        return self

    @property
    def finds_lag(self) -> bool:
        """Whether the lag is to be found: it is neither given, nor the paper's network's business."""
        return self.lag is None and self.method != "paper"


class LineTrainingSettings(Settings):
    """Options of `train_lines`."""

    axes: Axes = None
    lines: Lines = "auto"
    method: Literal["sasnet", "paper"] = Field(
        "sasnet",
        description="sasnet calibrates the default network to your scanner. paper trains the published one.",
    )
    mirrored: Mirrored = "auto"
    steps: int | None = Field(
        None,
        ge=1,
        description="Training steps. By default 600 for sasnet, and 200 passes over the frames for paper.",
    )
    ablation: Literal["none", "scene", "cycle", "align", "appearance"] = Field(
        "none",
        description="Train the paper's model without one of its losses, or without its appearance encoder.",
    )
    width: int = Field(32, ge=4, le=128, description="Base channels of the paper's model. The paper has 32.")
    learning_rate: float | None = Field(
        None,
        gt=0,
        le=1,
        description="Adam's step size. By default 0.0001 for paper, as published, and 0.0005 for sasnet.",
    )
    resume: bool = Field(False, description="Continue from the checkpoint beside the output.")
    seed: int = Field(0, ge=0, description="Seed of everything random.")
    device: Device = "auto"

    @model_validator(mode="after")
    def _ablations_are_the_papers(self) -> Self:
        if self.method != "paper" and self.ablation != "none":
            raise ValueError("Ablations apply to the paper method only")
        return self
