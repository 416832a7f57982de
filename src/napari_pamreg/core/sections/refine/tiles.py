"""Refining a link's flow on the sections' own pixels, where they share detail that the working images lack.

The zoom doubles from step to step, up to full size. Each step reads the two sections a tile at a time and keeps
only a few sums for each cell of the flow, so memory does not grow with the sections.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch.nn import functional

from napari_pamreg.core.device import pick_device
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.sections.links import Link
from napari_pamreg.core.sections.pieces import Pieces, by_piece
from napari_pamreg.core.sections.prepare.pyramid import Band, pyramid
from napari_pamreg.core.sections.prepare.reduce import blurred, reduced, stretched
from napari_pamreg.core.sections.refine.flow import TENSION, USUAL_MISFIT, linearised, relaxed, textures_of
from napari_pamreg.core.sections.series import Section
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.transforms import centre_of, move, resizing
from napari_pamreg.core.sections.warps import ALL_KNOTS

LEAST_ZOOM = 3  # own pixels to a working one. Below it the working images give a third of a pixel already.
LEAST_QUALITY = 0.3  # of a link; sections that share less in the working images share nothing finer
NARROWEST_CELL, WIDEST_CELL = 10, 32  # pixels between the flow's vectors; more zoom than that adds nothing
TILE, PROBE = 768, 160  # pixels across
MARGIN = 16  # pixels around a tile that its filters reach
DETAIL = Band(0.7, 4, 5)
SHARED, UNSHARED = 0.4, 0.2  # correlations: worth refining on, and what chance gives around one cell
NEARBY = 2  # cells; the σ of that correlation
PASSES = 3  # at most, at one zoom
SETTLED = 0.3  # pixels at that zoom: after a smaller correction the next zoom takes over
PRECISE = 0.12  # own pixels: after a smaller correction it is done


class Source(NamedTuple):
    """A section at full size, as a link sees it."""

    section: Section
    scale: np.ndarray  # working pixels to one of its own
    pieces: Pieces | None  # in working pixels
    ignored: np.ndarray | None  # likewise


def refined_on_tiles(
    links: list[Link], sources: Sequence[Source], settings: SectionSettings, progress: Progress | None
) -> list[Link]:
    """Return the links, with finer flows where the sections allow it. There is a source for every section."""
    links, stage = list(links), Stage(progress, "Refining at full size")
    wanted = [
        number
        for number, link in enumerate(links)
        if link.flow.size and link.quality >= LEAST_QUALITY and _full_zoom(link, sources) >= LEAST_ZOOM
    ]
    for number in stage.through(wanted) if wanted else ():
        links[number] = _refined(links[number], sources, settings, stage.check_cancelled)
    return links


def _full_zoom(link: Link, sources: Sequence[Source]) -> float:
    return 1 / max(sources[link.fixed].scale.max(), sources[link.moving].scale.max())


def _refined(
    link: Link, sources: Sequence[Source], settings: SectionSettings, check_cancelled: Callable[[], object]
) -> Link:
    fixed, moving, full, count = sources[link.fixed], sources[link.moving], _full_zoom(link, sources), len(sources)
    extent = np.array(link.flow.shape[:2]) * link.flow_spacing
    spacing = 1 << int(np.ceil(np.log2(max(1, NARROWEST_CELL / full, np.sqrt(count * extent.prod() / ALL_KNOTS)))))
    spacing = min(spacing, link.flow_spacing)
    flow = cv2.resize(link.flow, (extent[::-1] // spacing).tolist(), interpolation=cv2.INTER_CUBIC)
    tiles = _Tiles(fixed, moving, np.linalg.inv(link.matrix), spacing, settings, check_cancelled)

    finest = min(round(full * spacing), WIDEST_CELL)
    for cell in [round(finest / 2**halvings) for halvings in range(int(np.log2(finest / spacing / 2)), -1, -1)]:
        if abs(shared := tiles.shared(flow, cell)) < SHARED:
            break
        tiles = tiles._replace(sign=tiles.sign * math.copysign(1, shared))
        for _ in range(PASSES):
            correction, size = tiles.correction(flow, cell)
            flow = flow + correction
            if size * cell / spacing < SETTLED:
                break
        link = replace(link, flow=flow, flow_spacing=spacing)
        if size * full < PRECISE:
            break
    return link


class _Tiles(NamedTuple):
    """Two sections, to be compared under a flow whose cells are enlarged to `cell` pixels."""

    fixed: Source
    moving: Source
    inverse: np.ndarray  # of the link's matrix
    spacing: int
    settings: SectionSettings
    check_cancelled: Callable[[], object]
    sign: float = 1  # negative if one is bright where the other is dark

    def shared(self, flow: np.ndarray, cell: int) -> float:
        """Return the strongest correlation among five small tiles, to learn cheaply whether to read the rest."""
        size, shape = max(1, PROBE // cell), np.array(flow.shape[:2])
        spots = centre_of(shape) + shape / 5 * np.array([[0, 0], [-1, -1], [-1, 1], [1, -1], [1, 1]])
        starts = (spots - size / 2).astype(int).clip(0, (shape - size).clip(0))
        sums = [self._sums(flow, cell, slice(y, y + size), slice(x, x + size))[5:].mean((1, 2)) for y, x in starts]
        return max((float(_correlation(*each)) for each in sums), key=abs)

    def correction(self, flow: np.ndarray, cell: int) -> tuple[np.ndarray, float]:
        """Return one Gauss-Newton step for the flow, and its root mean square where there is detail."""
        sums = np.zeros((8, *flow.shape[:2]), np.float32)
        for rows, columns in itertools.product(*(_slices(side, TILE // cell) for side in flow.shape[:2])):
            sums[:, rows, columns] = self._sums(flow, cell, rows, columns)
        correlation = _correlation(*(blurred(plane, NEARBY) for plane in sums[5:]))
        trust = ((correlation - UNSHARED) / (SHARED - UNSHARED)).clip(0, 1)
        misfit = 1 - np.average(correlation, weights=trust + 1e-6)
        tension = TENSION * self.settings.stiffness**2 * misfit / USUAL_MISFIT
        equations = torch.from_numpy(sums[:5] * trust)
        step = relaxed(torch.zeros(2, *trust.shape), equations, cell, torch.tensor(tension, dtype=torch.float32))
        step = step.clamp(-1, 1).permute(1, 2, 0).numpy() * (self.spacing / cell)
        return step, float(np.sqrt(np.average(np.square(step).sum(-1), weights=trust + 1e-6)))

    def _sums(self, flow: np.ndarray, cell: int, rows: slice, columns: slice) -> np.ndarray:
        """Return, for each cell of a tile, its normal equations and then the three sums of a correlation."""
        self.check_cancelled()
        ring = -(-MARGIN // cell)
        y, x = (np.arange(span.start - ring, span.stop + ring) for span in (rows, columns))
        centres = (np.dstack(np.meshgrid(y, x, indexing="ij")) + 0.5) * self.spacing - 0.5
        moved = move(self.inverse, centres + flow[np.ix_(y.clip(0, len(flow) - 1), x.clip(0, flow.shape[1] - 1))])
        inner = np.s_[..., ring * cell : -ring * cell, ring * cell : -ring * cell]
        own = self._texture(self.fixed, centres, cell)[inner]
        other = self._texture(self.moving, moved, cell)[inner] * self.sign
        products = functional.avg_pool2d(torch.cat([own * other, own * own, other * other], 1)[0], cell)
        return torch.cat([linearised(own, other, cell), products]).cpu().numpy()

    def _texture(self, source: Source, centres: np.ndarray, cell: int) -> torch.Tensor:
        """Return the detail of a section around the working points that are given for the cells' centres."""
        places = cv2.resize(centres.astype(np.float32), None, fx=cell, fy=cell)
        picture = np.full(places.shape[:2], np.nan, np.float32)
        for points, shown in by_piece(source.pieces, places):
            np.copyto(picture, self._grey(source, points, cell / self.spacing), where=shown)
        usable = None
        if source.ignored is not None:
            y, x = cv2.split(places)
            usable = cv2.remap(source.ignored.view(np.uint8), x, y, cv2.INTER_NEAREST) == 0
        levels = pyramid(stretched(picture), usable, 1, DETAIL, range(1))
        (texture,) = textures_of(levels, pick_device(self.settings.device))
        return texture[..., : picture.shape[0], : picture.shape[1]]

    def _grey(self, source: Source, points: np.ndarray, zoom: float) -> np.ndarray:
        """Sample a section at a grid of working points, from a window that is reduced to the zoom."""
        rim = move(resizing(1 / source.scale), np.concatenate([points[0], points[-1], points[:, 0], points[:, -1]]))
        low, high = (edge.clip(0, source.section.shape).astype(int) for edge in (rim.min(0) - 2, rim.max(0) + 3))
        factor = np.minimum(zoom * source.scale, 1)
        if ((high - low) * factor < MARGIN).any():
            return np.full(points.shape[:2], np.nan, np.float32)
        window = reduced(source.section.cropped(low, high), factor, self.settings.channel, self.check_cancelled)
        gain, offset = (factor / source.scale).tolist(), (factor * (0.5 / source.scale - low) - 0.5).tolist()
        y, x = (points[..., axis].astype(np.float32) * gain[axis] + offset[axis] for axis in range(2))
        return cv2.remap(window, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _correlation(shared: np.ndarray, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    return shared / np.sqrt(own * other + 0.01)


def _slices(length: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, length)) for start in range(0, length, step))
