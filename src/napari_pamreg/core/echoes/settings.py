"""The options of projection."""

from typing import Annotated

from pydantic import Field

from napari_pamreg.core.settings import Settings

SOFT_TISSUE = 1540.0  # metres a second

Gate = Annotated[
    int | None,
    Field(
        ge=0,
        description="For A-lines: the samples at the start of each to leave out of the fit and the pictures. "
        "By default, as many as the laser's ringing lasts.",
    ),
]
SamplingRate = Annotated[
    float | None,
    Field(ge=0.1, le=1e5, description="The digitiser's sampling rate in MHz, such as 500. It gives depths in µm."),
]
SoundSpeed = Annotated[
    float, Field(ge=100, le=2e4, description="The speed of sound in m/s, which goes with the sampling rate.")
]


def depth_step(sampling_rate: float | None, sound_speed: float) -> float | None:
    """Return the micrometres between an A-line's samples. The sound travels one way, from the absorber."""
    return sound_speed / sampling_rate if sampling_rate else None


class DepthSettings(Settings):
    """What turns samples into micrometres."""

    sampling_rate: SamplingRate = None
    sound_speed: SoundSpeed = SOFT_TISSUE


class FigureSettings(Settings):
    """The ends of the colour bars. Give them, to compare one figure with another."""

    brightest: float | None = Field(
        None,
        gt=0,
        description="The amplitude that is shown at full brightness. By default 0.5% of the pixels reach it.",
    )
    shallowest: float | None = Field(
        None, description="The depth at one end of the colour bar, in its unit. By default that of the vessels."
    )
    deepest: float | None = Field(None, description="The depth at its other end.")
