"""Motion correction beside suite2p's registration.

Its registration needs only: pip install --no-deps suite2p==1.1.0 numba llvmlite natsort
"""

import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import MagicMock

import numpy as np
import torch
from lines.scanners import Scanner
from lines.scenes import vessels
from numpy.random import Generator
from scipy import ndimage
from timing import duration, heading, row, timed

import napari_pamreg as pr

SIDE, ROOM = 512, 48  # pixels: of a frame, and of the scene round it. As many at a frame's edge are not scored.
DIFFERENT = 16  # frames, which then repeat
SHIFT, TURN = 5, 0.2  # standard deviations, in pixels and degrees
BEND, BEND_PERIOD = 1.5, 320  # pixels: the standard deviation of the elastic waves' height, and their length
SCANNER = Scanner(8, 2, jitter=0.2, noise=0.03)
OTHER_STAGES = "pipeline_s2p", "run_s2p", "detection", "classification", "extraction"
BATCHES = {"suite2p": 100, "suite2p in batches of 2": 2}  # its default, and what suits a CPU's cache
FINENESS = 32  # steps a pixel, in the int16 rulers that show where suite2p reads


class Movie(NamedTuple):
    raw: np.ndarray  # uint16 frames
    template: np.ndarray  # the scene at rest
    places: np.ndarray  # (frame, 2, Y, X): the y and x in the scene that each pixel of the different frames shows

    @classmethod
    def of(cls, scene: np.ndarray, count: int, elastic: bool, rng: Generator, scanner: Scanner = SCANNER) -> "Movie":
        y, x = np.indices((SIDE, SIDE)) - (SIDE - 1) / 2
        places = []
        for _ in range(DIFFERENT):
            turned = (y + 1j * x) * np.exp(1j * np.radians(rng.normal(0, TURN)))
            shift, height, phase = rng.normal(size=(3, 2, 1, 1))
            waves = elastic * BEND * height * np.sin(2 * np.pi * (np.stack([x, y]) / BEND_PERIOD + phase))
            places.append(np.stack([turned.real, turned.imag]) + SHIFT * shift + waves + ROOM + (SIDE - 1) / 2)
        views = np.stack([ndimage.map_coordinates(scene, place, mode="nearest") for place in places])
        raw = scanner.digitise(np.resize(scanner.expose(views, rng), (count, SIDE, SIDE)), rng)
        return cls(raw, scanner.digitise(scene[ROOM:-ROOM, ROOM:-ROOM], rng), np.stack(places))

    def error(self, read_at: np.ndarray) -> float:
        """Return the RMS pixels by which the scene still moves, if the frames are read at these (frame, 2, Y, X)."""
        pairs = zip(self.places, read_at[..., ROOM:-ROOM:4, ROOM:-ROOM:4], strict=True)
        shown = [[ndimage.map_coordinates(along, at, order=1) for along in place] for place, at in pairs]
        return float(np.sqrt(np.var(shown, 0).sum(0).mean()))


def where_pamreg_reads(fit: pr.LineFit) -> np.ndarray:
    positions = fit.part(0, DIFFERENT).frames.motion().positions((SIDE, SIDE)).numpy()
    return positions[:, ::-1].swapaxes(2, 3)  # from (line, sample), where lines are columns


def suite2p(movie: Movie, elastic: bool, device: str, batch: int) -> tuple[float, float]:
    """Return its seconds and its error. It gets its template, the lag to a whole pixel, and int16 lines as rows."""
    for unused in ("cellpose", "sklearn.decomposition", *(f"suite2p.{stage}" for stage in OTHER_STAGES)):
        sys.modules.setdefault(unused, MagicMock())  # so that its registration alone need be installed
    from suite2p.registration.register import register_frames, shift_frames

    frames, template = (np.ascontiguousarray(each.mT, np.int16) for each in (movie.raw, movie.template))
    lag, processor = round(SCANNER.lag + 0.6 * SCANNER.bow), torch.device(device)
    work = partial(
        register_frames, refImg=template, bidiphase=lag, nonrigid=elastic, batch_size=batch, device=processor
    )
    work(frames[:2].copy())
    seconds, (_, _, _, offsets, blocks, *_) = timed(lambda: work(frames.copy()))
    y, x, _, block_y, block_x = (None if each is None else each[:DIFFERENT] for each in offsets[:5])
    rulers = torch.tensor(FINENESS * np.indices((SIDE, SIDE)), dtype=torch.int16).expand(DIFFERENT, -1, -1, -1)
    read_at = [
        shift_frames(rulers[:, axis], y, x, block_y, block_x, blocks, device=torch.device("cpu")) for axis in (1, 0)
    ]
    return seconds, movie.error(np.stack(read_at, 1).mT / FINENESS)


def motion(device: str, data: Path | None) -> None:
    """We are told nothing, and our time includes the lag and the template."""
    rng, count = np.random.default_rng(2027), 300
    scene = vessels((SIDE + 2 * ROOM,) * 2, rng)
    heading(f"Motion: {count} frames of {SIDE} × {SIDE}", "motion", "method", "a frame", "against suite2p", "error")
    for kind in ("rigid", "elastic"):
        movie, options = Movie.of(scene, count, kind == "elastic", rng), {"method": "move", "motion": kind}
        found = {name: suite2p(movie, kind == "elastic", device, batch) for name, batch in BATCHES.items()}
        error = movie.error(where_pamreg_reads(pr.fit_lines(movie.raw, device=device, **options)))
        found["pamreg move"] = timed(partial(pr.correct_lines, movie.raw, device=device, **options))[0], error
        for name, (seconds, error) in found.items():
            row(kind, name, duration(seconds / count), f"{found['suite2p'][0] / seconds:.1f}×", f"{error:.3f} px")
