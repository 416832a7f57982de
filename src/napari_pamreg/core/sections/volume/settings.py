"""The options of building a volume."""

from typing import Literal

from pydantic import Field

from napari_pamreg.core.settings import Settings


class VolumeSettings(Settings):
    """How aligned sections become a volume."""

    gaps: Literal["blank", "fill", "nearest"] = Field(
        "blank",
        description="What stands for a missing, excluded or failed section. fill blends its two neighbours, and "
        "nearest copies the nearer one, as labels need.",
    )
    even: bool = Field(
        False, description="Even out brightness and stain from section to section. Slow trends are kept."
    )
    trend: int = Field(
        20,
        ge=4,
        le=10_000,
        description="For evening: a rise and fall that takes more sections than this is real, and is kept.",
    )
    tissue_only: bool = Field(False, description="Set all that is not tissue to 0: glass, pen marks and dust.")
    thickness: float | None = Field(
        None,
        gt=0,
        description="Micrometres from one section number to the next, as cut. By default the stack's own z step holds.",
    )
