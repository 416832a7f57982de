"""How well forward and backward lines agree, and consecutive frames, in any region.

Agreement is not accuracy: copying the forward lines would score perfectly. Read before beside after.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, Self

import numpy as np

from napari_pamreg.core import metrics
from napari_pamreg.core.agreement import among, mean_of, similarity
from napari_pamreg.core.arrays import Array
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.recording import Recording
from napari_pamreg.core.lines.vci import NO_VESSEL, Continuity, Direction, runs_in_rows, unit_lines
from napari_pamreg.core.lines.views import View, Views
from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.roi import Region, region
from napari_pamreg.core.stack import Stack
from napari_pamreg.core.threads import side_by_side

WHOLE = "whole frame"
MOTION = ("motion_y", "motion_x", "motion_degrees")


class FrameScorer:
    """One (Y, X) frame, prepared once so that each region is scored quickly. Only `valid` pixels count."""

    def __init__(self, frame: np.ndarray, rows: bool, valid: np.ndarray | None = None) -> None:
        self.rows, self.pixels, lines = rows, frame if rows else frame.T, unit_lines(frame, rows)
        self.known, self.continuity = np.isfinite(lines), Continuity.of(lines)
        self.lines = lines if self.known.all() else np.nan_to_num(lines)
        if valid is not None:
            self.known &= valid if rows else valid.T
            beside = self.known & np.roll(self.known, 1, 0) & np.roll(self.known, -1, 0)
            self.continuity = self.continuity._replace(vessel=self.continuity.vessel & beside)
        self.pairs = self.lines[:-1:2], self.lines[1::2]
        self.similarity = similarity(*self.pairs)

    def over(self, where: Region, previous: Self | None = None) -> dict[str, float]:
        """Return the VCI, and the NCC, SSIM and PSNR of each backward line with the forward line before it.

        `frame_ncc` is with the `previous` frame, and `mean` is that of the pixels, in their own unit.
        """
        where = where.by_lines(self.rows)
        box, mask = where.box, where.mask & self.known[where.box]
        skipped = box[0].start % 2  # a backward line whose forward line lies outside
        both = mask[skipped:-1:2] & mask[skipped + 1 :: 2]
        first = (box[0].start + skipped) // 2
        forward, backward, alike = (each[first : first + len(both), box[1]] for each in (*self.pairs, self.similarity))
        frame_ncc = np.nan
        if previous:
            frame_ncc = among(metrics.ncc, self.lines[box], previous.lines[box], mask & previous.known[box])
        return {
            "vci": self.continuity.over(where),
            "ncc": among(metrics.ncc, forward, backward, both),
            "ssim": mean_of(alike[both]),
            "psnr": among(metrics.psnr, forward, backward, both),
            "frame_ncc": frame_ncc,
            "mean": mean_of(self.pixels[box][mask]),
        }


Stages = dict[str, FrameScorer]  # of one channel, as in `View.stages`
Scorers = list[Stages]
Row = dict[str, Any]


def score_lines(
    image: Any,
    fit: LineFit | None = None,
    *,
    axes: str | None = None,
    lines: Direction = "auto",
    rois: Mapping[str, Any] | None = None,
    frames: Sequence[int] | None = None,
    corrected: Array | None = None,
    progress: Progress | None = None,
) -> list[Row]:
    """Return a row of scores for each frame, channel and ROI. Volumes are scored on their projections.

    The columns are `frame`, `channel`, `roi`, `vci`, `ncc`, `ssim`, `psnr` in dB, `frame_ncc` with the frame
    before, the `mean` amplitude, the frame's time in `seconds`, the ROI's area in `pixels` and `area_um2`, and `note`.
    What does not exist is NaN, and so are times and areas unless a `Stack` gives the interval and the pixel size.

    Parameters
    ----------
    fit
        With a fit, each score has a `_before` and an `_after` column, both over the fit's valid pixels, and the
        confidence and any motion are added.
    rois
        Names with their masks or polygons, in the corrected frame's pixels. By default the whole frame.
    frames
        The frames to score, in rising order. By default all.
    corrected
        What the fit made of the image, if it is at hand, so that it is not made again. Volumes do not need it.
    """
    if fit:
        recording = fit.recording_of(image, axes)
        fit = fit.suited_to(recording)
    else:
        recording = Recording.of(image, axes)
        recording = replace(recording, rows=runs_in_rows(recording, lines))
    if corrected is not None and not (fit and tuple(corrected.shape) == tuple(recording.data.shape)):
        raise PamregError(f"corrected needs a fit, and the image's shape {tuple(recording.data.shape)}.")
    views = Views(recording, fit, corrected)
    regions = {name: region(roi, recording.plane) for name, roi in (rois or {WHOLE: None}).items()}
    stack = image if isinstance(image, Stack) else Stack(recording.data, recording.axes)
    seconds = _seconds(recording, stack.interval)
    counts = {name: int(where.mask.sum()) for name, where in regions.items()}
    areas = {name: {"pixels": count, "area_um2": count * pixel_area(stack)} for name, count in counts.items()}
    return [
        row | {"seconds": float(seconds[row["frame"]]), **areas[row["roi"]]} | _of_fit(row, part)
        for row, part in scored(views, regions, range(recording.count) if frames is None else frames, progress)
    ]


def scored(
    views: Views, regions: Mapping[str, Region], frames: Sequence[int], progress: Progress | None
) -> Iterator[tuple[Row, LineFit | None]]:
    """Yield the scores of each frame, channel and region, with that frame's fit."""
    recording = views.recording
    letters = [recording.axes[axis] for axis in recording.frame_axes]
    lapse = int(np.prod(recording.frame_shape[letters.index("T") + 1 :])) if "T" in letters else 1
    wanted, earlier = set(frames), dict[int, Scorers]()

    def prepared(view: View) -> tuple[View, Scorers]:
        valid, stages = view.fit.valid if view.fit else None, view.stages()
        return view, [
            {stage: FrameScorer(planes[channel], recording.rows, valid) for stage, planes in stages.items()}
            for channel in range(len(view.raw))
        ]

    with closing(side_by_side(prepared, (views[index] for index in frames))) as results:
        for index, (view, channels) in zip(tracked(frames, progress, "Scoring"), results, strict=True):
            previous = earlier.pop(index - lapse, [{}] * len(channels))
            if index + lapse in wanted:
                earlier[index] = channels
            for channel, (now, then) in enumerate(zip(channels, previous, strict=True)):
                for name, where in regions.items():
                    yield {"frame": index, "channel": channel, "roi": name} | _columns(where, now, then), view.fit


def _columns(where: Region, now: Stages, then: Stages) -> Row:
    """Return each score before and after, side by side."""
    scores = {stage: scorer.over(where, then.get(stage)) for stage, scorer in now.items()}
    names = next(iter(scores.values()))
    return {f"{name}_{stage}" if stage else name: scores[stage][name] for name in names for stage in scores}


def _of_fit(scores: Row, fit: LineFit | None) -> Row:
    """Return a row's last columns: what the frame's fit found, and a note."""
    has_no_vessel = any(np.isnan(value) for name, value in scores.items() if name.startswith("vci"))
    columns, notes = dict[str, Any](), [NO_VESSEL] * has_no_vessel
    if fit:
        columns["confidence"] = float(fit.confidence)
        notes += [f"{'failed' if fit.failed else 'doubtful'}: {why}" for why in fit.reasons.values()]
    if fit and fit.settings.motion != "none":
        columns |= dict(zip(MOTION, fit.motion_trace.tolist(), strict=True))
    return columns | {"note": "; ".join(notes)}


def pixel_area(stack: Stack) -> float:
    """Return the square micrometres of a pixel, or NaN."""
    return float(stack.spacing.get("Y", np.nan) * stack.spacing.get("X", np.nan))


def _seconds(recording: Recording, interval: float | None) -> np.ndarray:
    """Return each frame's time since the first, or NaN. Frames that are not named T or Z are taken for a series."""
    letters = "".join(recording.axes[axis] for axis in recording.frame_axes)
    counts = np.zeros(recording.count)
    if "T" in letters or letters.strip("Z"):
        counts = np.indices(recording.frame_shape)[letters.index("T" if "T" in letters else letters.strip("Z")[0])]
    return counts.ravel() * (interval or np.nan)
