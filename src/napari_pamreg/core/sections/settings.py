"""The options of section alignment and of ResNet50 fine-tuning."""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from napari_pamreg.core.axes import JobName
from napari_pamreg.core.settings import Device, Settings

Model = Literal["translation", "rigid", "similarity", "affine", "homography", "elastic"]


class SectionSettings(Settings):
    """How a series of sections is aligned."""

    job: ClassVar[JobName] = "sections"

    model: Model = Field(
        "rigid",
        description="How a section may move. rigid turns and shifts it, similarity also scales it, affine "
        "also shears it, and elastic adds a smooth deformation.",
    )
    reference: int | None = Field(
        None,
        ge=0,
        description="The section that stays as it is, counted from 0. By default a sound one near the middle.",
    )
    channel: int | None = Field(
        None, ge=0, description="The channel to fit on, counted from 0. By default all channels together."
    )
    stiffness: float = Field(
        1.0,
        ge=0.25,
        le=16,
        description="For the elastic model: how smooth the deformation is. 1 follows single vessels and "
        "glands, and 8 bends only the section as a whole.",
    )
    pieces: bool | None = Field(
        None,
        description="Whether each piece of a torn, cracked or folded section, and each loose fragment, moves by "
        "itself. By default they do with the elastic model only.",
    )
    features: Literal["auto", "sift", "resnet", "both"] = Field(
        "auto",
        description="What finds the rough pose. auto starts with correlation at every angle, and adds ResNet50 and "
        "SIFT where that finds nothing. sift needs no download.",
    )
    neighbours: int = Field(
        3, ge=1, le=10, description="How many sections on each side every section is matched to, at most."
    )
    fit_size: int = Field(
        512,
        ge=256,
        le=4096,
        description="The side in pixels that larger sections are reduced to for fitting. More is slower, "
        "and more precise where neighbours share fine detail.",
    )
    preset: Literal["default", "paper"] = Field(
        "default",
        description="paper runs the published SIFT, ResNet50 and MLESAC pipeline: a homography chained "
        "from section to section, unless another model is named. It is less robust than the default.",
    )
    alpha: float = Field(1.0, gt=0, le=100, description="For the paper preset: the contrast factor.")
    beta: float = Field(
        0.0, ge=-255, le=255, description="For the paper preset: the brightness added, in 8-bit grey levels."
    )
    denoise: float = Field(
        3.0,
        ge=0,
        le=100,
        description="For the paper preset: the strength of non-local means, in 8-bit grey levels. 0 skips it.",
    )
    matcher: Literal["brute-force", "flann"] = Field(
        "brute-force", description="For the paper preset: exact or approximate search for matching features."
    )
    weights: Path | None = Field(
        None,
        description="A safetensors file of ResNet50 weights, from ImageNet or fine-tuned by pamreg train. "
        "By default ImageNet weights are downloaded once.",
    )
    seed: int = Field(0, ge=0, description="The seed of MLESAC's random samples.")
    device: Device = "auto"

    @model_validator(mode="before")
    @classmethod
    def _paper_fits_a_homography(cls, options: Any) -> Any:
        if isinstance(options, dict) and options.get("preset") == "paper":
            return {"model": "homography", **options}
        return options

    @model_validator(mode="after")
    def _paper_keeps_sections_whole(self) -> Self:
        if self.preset == "paper" and self.model == "elastic":
            raise ValueError("The paper preset has no elastic model. Choose the default preset")
        if self.preset == "paper" and self.pieces:
            raise ValueError("The paper preset moves no pieces. Choose the default preset")
        return self

    @property
    def moves_pieces(self) -> bool:
        return self.model == "elastic" if self.pieces is None else self.pieces

    @property
    def linear_model(self) -> Model:
        """The model of the matrices. The elastic deformation sits on top of an affine map."""
        return "affine" if self.model == "elastic" else self.model


class SectionTrainingSettings(Settings):
    """How ResNet50 is fine-tuned on a series of sections."""

    samples: int = Field(
        10_000,
        ge=1,
        le=10_000_000,
        description="How many randomly moved copies of the sections make an epoch.",
    )
    epochs: int = Field(2, ge=1, le=1000, description="How many times the copies are gone through.")
    batch_size: int = Field(8, ge=1, le=1024, description="How many copies make one step.")
    learning_rate: float = Field(0.001, gt=0, le=1, description="The step size of gradient descent.")
    channel: int | None = Field(
        None, ge=0, description="The channel to train on, counted from 0. By default all channels together."
    )
    weights: Path | None = Field(
        None,
        description="A safetensors file of ResNet50 weights to start from. By default ImageNet weights "
        "are downloaded once.",
    )
    seed: int = Field(0, ge=0, description="The seed of the random moves.")
    device: Device = "auto"
