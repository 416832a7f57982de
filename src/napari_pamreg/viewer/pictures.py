"""The pictures of a volume, as layers that lie on it."""

from dataclasses import replace
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from napari_pamreg.core.echoes.pictures import Pictures
from napari_pamreg.core.lazy import Stacked, transposed
from napari_pamreg.jobs.figure import DEPTH_COLOURS, Coloured, Scales
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.layers import show_image
from napari_pamreg.viewer.planes import Plane, face
from napari_pamreg.viewer.source import Source

COLOURMAP = {"name": "pamreg depth", "colors": DEPTH_COLOURS / 255}


def show_pictures(viewer: ViewerModel, source: Source, axes: str, pictures: Pictures, scales: Scales) -> list[Image]:
    """Add or update the depth, the amplitude and, on top, the depth-coloured picture. `axes` are the source's."""
    along, grid = axes.index("A"), source.grid()
    grid = _without(grid, along) if along == 0 else _across(grid, along, source.data.shape[along])
    amplitude, depth = (each.data for each in pictures.stacks())
    depths = scales.shallowest, scales.deepest
    looks: dict[str, tuple[str, Any, dict[str, Any]]] = {
        "depth": (f"depth ({pictures.depth_unit})", depth, {"colormap": COLOURMAP, "contrast_limits": depths}),
        "amplitude": ("amplitude", amplitude, {"colormap": "hot", "contrast_limits": (0, scales.brightest)}),
        "coloured": ("depth-coloured", Coloured(pictures, scales), {"contrast_limits": (0, 255)}),
    }
    layers = []
    for role, (name, data, look) in looks.items():
        data = data if along == 0 else _with_axis(data, along)
        layers.append(show_image(viewer, source.layers, role, f"{source.name} {name}", data, grid, look))
    layers[0].colorbar.visible = layers[0].name_overlay.visible = True
    layers[0].name_overlay.position = layers[0].colorbar.position
    face(viewer, source.layers[0], Plane.at(viewer.dims, source.grid(), source.data.shape, axes))
    return layers


def _without(grid: Grid, axis: int) -> Grid:
    kept = [each for each in range(grid.ndim) if each != axis]
    shear = np.zeros((grid.ndim, grid.ndim))
    shear[np.triu_indices(grid.ndim, 1)] = grid.shear
    return Grid(
        grid.scale[kept],
        grid.translate[kept],
        grid.rotate[np.ix_(kept, kept)],
        shear[np.ix_(kept, kept)][np.triu_indices(len(kept), 1)],
        grid.affine[np.ix_([*kept, -1], [*kept, -1])],
        *(tuple(names[each] for each in kept) for names in (grid.units, grid.axis_labels)),
    )


def _across(grid: Grid, axis: int, count: int) -> Grid:
    """Return the grid of one plane that is as thick as the volume, so that it shows wherever that slider is.

    napari matches layers' axes from the last, so only a first axis can be left out.
    """
    is_depth = np.arange(grid.ndim) == axis
    middle = grid.shifted((is_depth * (count - 1) / 2).tolist())
    labels = tuple("Z" if at == axis else label for at, label in enumerate(grid.axis_labels))  # it has no A-lines
    return replace(middle, scale=grid.scale * np.where(is_depth, count, 1), axis_labels=labels)


def _with_axis(data: Any, axis: int) -> Any:
    return transposed(Stacked([data], [1]), [*range(1, axis + 1), 0, *range(axis + 1, len(data.shape) + 1)])
