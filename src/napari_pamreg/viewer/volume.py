"""A volume as a layer at full size, and as a small model of its tissue that shows well in 3D."""

import itertools
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.prepare.overview import overview
from napari_pamreg.core.sections.series import as_series
from napari_pamreg.core.sections.volume.api import volume_of
from napari_pamreg.core.sections.volume.measure import look_at
from napari_pamreg.core.sections.volume.settings import VolumeSettings
from napari_pamreg.core.sections.volume.table import SeriesTable
from napari_pamreg.core.stack import Stack
from napari_pamreg.core.threads import side_by_side
from napari_pamreg.io.lazy import copy
from napari_pamreg.io.pyramid import pyramid
from napari_pamreg.viewer import scratch
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.layers import Result
from napari_pamreg.viewer.on_demand import Level

SIDE = 320  # pixels across the model; a laptop's graphics then turn it smoothly
VOXELS = 2**25  # in the model, at most
EVERY_LEVEL = 20  # more than any canvas has
LONGEST = 2048  # voxels along any axis, which is the limit of many graphics cards
DEEPEST_GUESS = 0.8  # of its width: how deep a volume of unknown thickness is drawn
THICKEST_GUESS = 1 / 50  # of its width, likewise for one plane
CHANNEL_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")
DEEPER = 2  # sections on top of each other, whose colour a brightfield model takes
ANGLES = (-15, 35, 20)  # degrees, so that the cut face and two sides show


def built(result: Result, settings: VolumeSettings, table: SeriesTable, progress: Progress) -> Stack:
    """Return the volume with its pixels computed, since napari's sliders would wait for a lazy one."""
    volume = volume_of(result.stack, settings, cast(SectionFit, result.fit), table, progress)
    empty = partial(scratch.empty, dtype=volume.data.dtype, axes=volume.axes, lazy=result.source.is_lazy)
    copy(volume.data, data := empty(volume.data.shape), progress)
    levels = pyramid(data, volume.axes, empty, large=scratch.LARGEST_SINGLE_LEVEL + 1, progress=progress)
    return replace(volume, data=data, levels=tuple(levels[1:]))


def grid_of(volume: Stack, result: Result) -> Grid:
    """The volume lies on its aligned sections, with a depth of its own."""
    along, grid = volume.axes.index(as_series(volume).along), result.grid
    if not (step := volume.spacing.get(volume.axes[along])):
        return grid
    scale, units = grid.scale.copy(), list(grid.units)
    scale[along], units[along] = step, "micrometer"
    return replace(grid, scale=scale, units=tuple(units))


@dataclass(frozen=True)
class Model:
    """How much stain each voxel holds, in 8 bits, with a picture for each channel or one for a brightfield stain."""

    pictures: dict[str, tuple[np.ndarray, Any]]  # by name, each with its colormap
    scale: tuple[float, float, float]
    units: str
    is_depth_known: bool


def model_of(result: Result, settings: VolumeSettings, table: SeriesTable, progress: Progress) -> Model:
    """Build the volume again from small copies of the sections, with only its tissue."""
    full, planes = as_series(result.stack), table.planes()[0][-1] + 1
    side, stage = min(SIDE, np.sqrt(VOXELS / planes / full[0].channels)), Stage(progress, "Reducing sections")
    copies = data.placed.pyramid(EVERY_LEVEL) if isinstance(data := result.stack.data, Level) else result.levels
    levels = [as_series(level, result.stack.axes) for level in copies]
    series = [full, *(level for level in levels if np.prod(level[0].shape) >= side**2)][-1]
    reduce = partial(overview, side=side, check_cancelled=stage.check_cancelled)
    with closing(side_by_side(reduce, series.sections, waiting=stage.check_cancelled)) as overviews:
        small = np.array([next(overviews) for _ in stage.through(series.sections)])
    stack = replace(result.stack, data=small, axes="ZYXS" if full[0].is_rgb else "ZYXC", spacing={}, levels=())
    fit = cast(SectionFit, result.fit)
    look = look_at(sample := small[fit.reference])
    glass = np.nan_to_num(look.glass).astype(np.float32)
    volume = volume_of(stack, settings.but(tissue_only=True), fit, table, progress, blank=glass)
    every = -(-volume.data.shape[0] // LONGEST)
    voxels = volume.data[::every]

    zoom = np.divide(full[0].shape, small.shape[1:3])
    step = volume.spacing.get("Z") or result.stack.spacing.get(full.along)
    sizes = np.array([result.stack.spacing.get(letter, np.nan) for letter in "YX"]) * zoom
    is_known = bool(step and np.isfinite(sizes).all())
    if not (step and is_known):
        sizes = zoom if np.isnan(sizes).any() else sizes
        step = (sizes * small.shape[1:3]).max() * min(THICKEST_GUESS, DEEPEST_GUESS / volume.data.shape[0])
    names = result.stack.channels or [f"channel {index}" for index in range(voxels.shape[-1])]
    if look.is_dark:
        pictures = {"": _stain(1 - voxels / glass, np.median(sample[look.tissue], axis=0) / glass, full[0].is_rgb)}
    else:
        pictures = _lights(voxels - glass, full[0].is_rgb, list(names))
    return Model(pictures, (step * every, *sizes), "micrometer" if is_known else "pixel", is_known)


def _stain(absorbed: np.ndarray, passed: np.ndarray, is_rgb: bool) -> tuple[np.ndarray, Any]:
    """Brightfield is drawn as if its stain glowed. `passed` is the share of each colour that typical tissue lets by."""
    colour = (passed / passed.max()) ** DEEPER if is_rgb else np.ones(3)
    return _in_8_bits(absorbed.mean(-1)), {"colors": [np.zeros(3), colour * 0.8, (colour + 2) / 3], "name": "stain"}


def _lights(light: np.ndarray, is_rgb: bool, names: list[str]) -> dict[str, tuple[np.ndarray, Any]]:
    if light.shape[-1] == 1:
        return {"": (_in_8_bits(light[..., 0]), "gray")}
    names, colours = (["red", "green", "blue"],) * 2 if is_rgb else (names, CHANNEL_COLOURS)
    return {
        name: (_in_8_bits(channel), colour)
        for name, channel, colour in zip(names, np.moveaxis(light, -1, 0), itertools.cycle(colours), strict=False)
    }


def _in_8_bits(values: np.ndarray) -> np.ndarray:
    positive = values[values > 0]
    top = np.quantile(positive, 0.99, overwrite_input=True) if len(positive) else 1
    return np.array([((plane / top).clip(0, 1) * 255).astype(np.uint8) for plane in values])


class View3D:
    """The model alone on the canvas, and the way back to what was there."""

    def __init__(self, viewer: ViewerModel, model: Model, name: str) -> None:
        self.viewer, self._point = viewer, viewer.dims.point
        self._hidden = [layer for layer in viewer.layers if layer.visible]
        for layer in self._hidden:
            layer.visible = False
        self.layers: list[Layer] = [
            Image(
                data,
                name=f"{name} 3D {channel}".strip(),
                colormap=colormap,
                contrast_limits=(0, 255),
                scale=model.scale,
                units=(model.units,) * 3,
                axis_labels=("Z", "Y", "X"),
                rendering="attenuated_mip",
                attenuation=0.5,
                blending="additive" if channel else "translucent",
            )
            for channel, (data, colormap) in model.pictures.items()
        ]
        for layer in self.layers:
            viewer.add_layer(layer)
        viewer.dims.ndisplay = 3
        viewer.scene.camera.angles = ANGLES
        viewer.fit_to_view(layers=self.layers, margin=0)

    def close(self) -> None:
        self.viewer.dims.ndisplay = 2
        for layer in self.layers:
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)
        for layer in self._hidden:
            layer.visible = True
        if len(self._point) == self.viewer.dims.ndim:
            self.viewer.dims.point = self._point
        self.viewer.reset_view()
