"""The options of splitting slides."""

from typing import Literal

from pydantic import Field

from napari_pamreg.core.settings import Settings

Order = Literal["rows", "columns", "rows-snake", "columns-snake"]
Corner = Literal["top-left", "top-right", "bottom-left", "bottom-right"]


class SplitSettings(Settings):
    """How the sections on a slide are found and counted."""

    order: Order = Field(
        "rows", description="How the sections were mounted: row by row, or column by column. A snake turns at each end."
    )
    start: Corner = Field("top-left", description="The corner of the slide's image where its first section lies.")
    per_slide: int | None = Field(
        None,
        ge=1,
        description="The most sections that a slide holds. Give it if a section's pieces are taken for sections: "
        "the nearest are then joined.",
    )
    margin: float = Field(
        0.08, ge=0, le=1, description="The glass to keep around a section, as a share of the section's size."
    )
