"""ITK's transforms and displacement fields. As ITK resamples, they lead from the fixed image to the section."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from napari_pamreg.core.sections.export.probing import PROBES, spread_over
from napari_pamreg.core.sections.transfer.chain import is_torn
from napari_pamreg.core.sections.transfer.conventions import to_itk
from napari_pamreg.core.sections.transfer.routes import Route
from napari_pamreg.core.sections.transforms import move

MOST_NODES = 4096**2  # of a field, which ITK loads whole: 270 MB. A larger image gets a coarser one.
STEPS = (64, 32, 16, 8, 4, 2)  # pixels between nodes, tried in turn
BETWEEN_NODES = 0.03  # pixels by which ITK's linear interpolation may miss at the probes; a third of what we promise
STRIP = 2**20  # nodes computed at a time


class Nodes(NamedTuple):
    """The grid of a displacement field, in pixels of the fixed image."""

    y: np.ndarray
    x: np.ndarray
    step: int


def write_transform(stem: Path, route: Route) -> float:
    """Write a matrix as text and anything else as a field in HDF5. Return the miss, in pixels."""
    if route.warp.is_affine:
        _write_affine(stem.with_name(f"{stem.name}.tfm"), route)
        return 0
    step = _finest_step(route)
    if not is_torn(route.warp):
        step = next((each for each in STEPS if each > step and _miss(route, each) < BETWEEN_NODES), step)
    nodes = _nodes(route, step)
    size, origin, spacing = _placed(route, nodes)
    with h5py.File(stem.with_name(f"{stem.name}.h5"), "w") as file:
        group = file.create_group("TransformGroup/0")
        group.create_dataset("TransformType", (1,), h5py.string_dtype("ascii"), "DisplacementFieldTransform_double_2_2")
        group["TransformFixedParameters"] = np.r_[size, origin, spacing, np.eye(2).ravel()]
        values, done = group.create_dataset("TransformParameters", (2 * math.prod(size),), np.float64), 0
        for strip in _displacements(route, nodes):
            values[done : done + strip.size] = strip.ravel()
            done += strip.size
    return _miss(route, step)


def write_field(stem: Path, route: Route) -> float:
    """Write an image of (x, y) displacements as NRRD. Return the miss, in pixels."""
    nodes = _nodes(route, _finest_step(route))
    size, origin, spacing = _placed(route, nodes)
    header = (
        "NRRD0004\ntype: float\ndimension: 3\nspace dimension: 2\nkinds: vector domain domain\n"
        f"sizes: 2 {size[0]} {size[1]}\nspace directions: none ({spacing[0]},0) (0,{spacing[1]})\n"
        f"space origin: ({origin[0]},{origin[1]})\nendian: little\nencoding: raw\n\n"
    )
    with stem.with_name(f"{stem.name}.nrrd").open("wb") as file:
        file.write(header.encode("ascii"))
        for strip in _displacements(route, nodes):
            file.write(strip.astype("<f4").tobytes())
    return _miss(route, nodes.step)


def _write_affine(path: Path, route: Route) -> None:
    moving, fixed = map(to_itk, route.pixel_sizes or (1, 1))
    matrix = moving @ np.linalg.inv(fixed @ route.warp.matrix / route.warp.matrix[2, 2])
    parameters = " ".join(map(repr, [*matrix[:2, :2].ravel().tolist(), *matrix[:2, 2].tolist()]))
    path.write_text(
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_2_2\n"
        f"Parameters: {parameters}\nFixedParameters: 0 0\n",
        "ascii",
    )


def _finest_step(route: Route) -> int:
    return math.ceil(math.sqrt(math.prod(route.area.shape) / MOST_NODES))


def _nodes(route: Route, step: int) -> Nodes:
    y, x = (np.arange(first, first + length - 1 + step, step) for first, length in zip(*route.area, strict=True))
    return Nodes(y, x, step)


def _placed(route: Route, nodes: Nodes) -> tuple[list[int], list[float], list[float]]:
    """Return the field's size, origin and spacing, as ITK has them."""
    fixed = to_itk((route.pixel_sizes or (1, 1))[1])
    origin = move(fixed, np.array([[nodes.y[0], nodes.x[0]]]))[0]
    return [len(nodes.x), len(nodes.y)], origin.tolist(), (fixed[:2, :2].sum(1) * nodes.step).tolist()


def _displacements(route: Route, nodes: Nodes) -> Iterator[np.ndarray]:
    """Yield (rows, X, 2) strips of the field."""
    moving, fixed = map(to_itk, route.pixel_sizes or (1, 1))
    for y in np.array_split(nodes.y, math.ceil(len(nodes.y) * len(nodes.x) / STRIP)):
        here = np.stack(np.meshgrid(y, nodes.x, indexing="ij"), -1)
        yield move(moving, np.moveaxis(route.warp.grid_to_section(y, nodes.x), 0, -1)) - move(fixed, here)


def _miss(route: Route, step: int) -> float:
    """Return how far the warp is from linear between nodes this far apart. At every pixel there is nothing between."""
    if step == 1:
        return 0
    if is_torn(route.warp):  # cells that touch one another, so that some lie across the tear
        step = max(step, math.ceil(max(route.area.shape) / (PROBES - 1)))
    middles = spread_over(route)[1]
    corners = middles + step / 2 * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])[:, None]
    linear = route.warp.to_section(corners.reshape(-1, 2)).reshape(corners.shape).mean(0)
    return float(np.hypot(*(linear - route.warp.to_section(middles)).T).max())
