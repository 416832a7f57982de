"""The options of line correction and of its training."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from napari_pamreg.core.axes import JobName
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
    method: Literal["sasnet", "geometry", "paper"] = Field(
        "sasnet",
        description="geometry moves the backward lines and matches their brightness. sasnet then re-renders "
        "them with a small network. paper is the published network alone, and needs weights.",
    )
    motion: Literal["none", "rigid", "elastic"] = Field(
        "none",
        description="Also align the frames of a time series to each other. This moves the forward lines too.",
    )
    mirrored: Mirrored = "auto"
    lag: float | None = Field(
        None,
        description="Move every backward line by this many pixels, down a column or right along a row, "
        "instead of measuring the lag.",
    )
    weights: Path | None = Field(None, description="Weights from training. The paper method needs them.")
    device: Device = "auto"

    @model_validator(mode="after")
    def _weights_suit_the_method(self) -> Self:
        if self.method == "paper" and self.weights is None:
            raise ValueError("The paper method needs weights: make them with `pamreg train --method paper`")
        if self.method == "geometry" and self.weights is not None:
            raise ValueError("The geometry method has no network, so it takes no weights")
        return self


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
