"""How well forward and backward lines agree, and consecutive frames, in any region.

Agreement is not accuracy: copying the forward lines would score perfectly. Read before beside after.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from napari_pamreg.core import metrics
from napari_pamreg.core.lines.alines.pictures import correct_pictures
from napari_pamreg.core.lines.fit import LineFit
from napari_pamreg.core.lines.recording import Recording, to_tensor
from napari_pamreg.core.lines.resample import along
from napari_pamreg.core.lines.vci import NO_VESSEL, Continuity, Direction, runs_in_rows, unit_lines
from napari_pamreg.core.progress import Progress, tracked
from napari_pamreg.core.roi import Region, region
from napari_pamreg.core.stack import Stack

WHOLE = "whole frame"
MOTION = ("motion_y", "motion_x", "motion_degrees")


class FrameScorer:
    """One (Y, X) frame, prepared once so that each region is scored quickly. Only `valid` pixels count."""

    def __init__(self, frame: np.ndarray, rows: bool, valid: np.ndarray | None = None) -> None:
        self.frame, self.rows, self.continuity = frame, rows, Continuity.of(frame, rows)
        lines = torch.from_numpy(unit_lines(frame, rows))
        self.lines, self.known = lines.nan_to_num(), lines.isfinite()
        if valid is not None:
            self.known &= torch.from_numpy(valid if rows else valid.T).contiguous()
            beside = self.known & self.known.roll(1, 0) & self.known.roll(-1, 0)
            self.continuity = Continuity(
                *(a * (beside if rows else beside.T.contiguous()).numpy() for a in self.continuity)
            )
        paired = len(lines) // 2 * 2
        self.pairs = np.s_[0:paired:2], np.s_[1:paired:2]
        self.similarity = metrics.ssim_map(*(self.lines[each] for each in self.pairs))

    def over(self, where: Region, previous: "FrameScorer | None" = None) -> dict[str, float]:
        """Return the VCI, and the NCC, SSIM and PSNR of each backward line with the forward line before it.

        `mean` is that of the pixels, in their own unit.
        """
        inside = np.zeros(self.continuity.vessel.shape, bool)
        inside[where.box] = where.mask
        mask = torch.from_numpy(inside if self.rows else inside.T).contiguous() & self.known
        forward, backward = (self.lines[each] for each in self.pairs)
        both = mask[self.pairs[0]] & mask[self.pairs[1]]
        pixels = self.frame[where.box][(mask if self.rows else mask.T).numpy()[where.box]]
        return {
            "vci": self.continuity.over(where),
            "ncc": float(metrics.ncc(forward, backward, both)),
            "ssim": float(metrics.masked_mean(self.similarity, both)),
            "psnr": float(metrics.psnr(forward, backward, both)),
            "frame_ncc": float(metrics.ncc(self.lines, previous.lines, mask & previous.known)) if previous else np.nan,
            "mean": float(pixels.mean(dtype=float)) if pixels.size else np.nan,
        }


def as_scanned(frame: np.ndarray, fit: LineFit) -> np.ndarray:
    """Return a raw (Y, X) frame with its lag, but otherwise laid out as the corrected frame is, given its own fit.

    Mirrored lines and a slow axis that ran back are turned round, and a sweep is undone in whole samples. So the
    scores before correction do not depend on how a file is stored, and a region holds the same tissue in both.
    """
    rows, raster = fit.lines == "rows", fit.raster
    if not (raster.mirrored or fit.frames.reversed.any() or raster.times is not None):
        return frame
    stored = to_tensor(frame if rows else frame.T, torch.device("cpu"))
    lines = fit.frames.places(raster).arranged(stored[None, None])[0, 0]
    if raster.times is not None:
        lines = along(lines, lines.new_tensor(raster.times), order=0)
    return (lines if rows else lines.T).numpy()


def backward_lines(fit: LineFit) -> np.ndarray:
    """Return which lines of a corrected frame ran backward, given its own fit."""
    return fit.backward[::-1] if fit.frames.reversed.any() else fit.backward


def score_lines(
    image: Any,
    fit: LineFit | None = None,
    *,
    axes: str | None = None,
    lines: Direction = "auto",
    rois: Mapping[str, Any] | None = None,
    frames: Sequence[int] | None = None,
    progress: Progress | None = None,
) -> list[dict[str, Any]]:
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
    """
    if fit:
        recording = fit.recording_of(image, axes)
        fit = fit.suited_to(recording)
    else:
        recording = Recording.of(image, axes)
        recording = replace(recording, rows=runs_in_rows(recording, lines))
    regions = {name: region(roi, recording.plane) for name, roi in (rois or {WHOLE: None}).items()}
    letters = [recording.axes[axis] for axis in recording.frame_axes]
    lapse = int(np.prod(recording.frame_shape[letters.index("T") + 1 :])) if "T" in letters else 1
    stack = image if isinstance(image, Stack) else Stack(recording.data, recording.axes)
    seconds = _seconds(recording, stack.interval)
    counts = {name: int(where.mask.sum()) for name, where in regions.items()}
    areas = {name: {"pixels": count, "area_um2": count * pixel_area(stack)} for name, count in counts.items()}
    rows = []
    earlier: dict[tuple[int, int], dict[str, FrameScorer]] = {}
    for index in tracked(range(recording.count) if frames is None else frames, progress, "Scoring"):
        part = fit and fit.frame(index)
        for channel, stages in enumerate(_scorers(recording, index, part)):
            before = earlier.pop((index - lapse, channel), {})
            earlier[index, channel] = stages
            for name, where in regions.items():
                scores = {suffix: scorer.over(where, before.get(suffix)) for suffix, scorer in stages.items()}
                row: dict[str, Any] = {"frame": index, "channel": channel, "roi": name}
                row |= {key + suffix: scores[suffix][key] for key in next(iter(scores.values())) for suffix in scores}
                row |= {"seconds": float(seconds[index]), **areas[name]}
                notes = [NO_VESSEL] if any(np.isnan(each["vci"]) for each in scores.values()) else []
                if part:
                    row["confidence"] = float(part.confidence)
                    notes += [f"{'failed' if part.failed else 'doubtful'}: {why}" for why in part.reasons.values()]
                if part and part.settings.motion != "none":
                    row |= dict(zip(MOTION, part.motion_trace.tolist(), strict=True))
                rows.append(row | {"note": "; ".join(notes)})
    return rows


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


def _scorers(recording: Recording, index: int, fit: LineFit | None) -> list[dict[str, FrameScorer]]:
    """Return, for each channel, the scorers of one frame by their columns' suffix."""

    def planes(source: Recording) -> np.ndarray:
        pictures = source.pictures(slice(0, 1))[0]
        return pictures if source.rows else pictures.swapaxes(1, 2)

    frame = recording.frame(index)
    if not fit:
        return [{"": FrameScorer(plane, frame.rows)} for plane in planes(frame)]
    if frame.is_volume:  # correcting its pictures spares correcting the whole volume
        pictures = replace(frame, pulse=fit.a_lines.pulse if fit.a_lines else None).project()
        after = Recording(pictures.amplitude, pictures.axes, frame.rows)
        before = planes(after).copy()
        correct_pictures(pictures, frame, fit.frames, fit.raster, fit.a_lines)
    else:
        corrected = fit.apply(frame.data, axes=frame.axes, labels=False, same_scan=True)
        before, after = planes(frame), replace(frame, data=corrected)
    valid = fit.valid
    return [
        {
            "_before": FrameScorer(as_scanned(raw, fit), frame.rows, valid),
            "_after": FrameScorer(mended, frame.rows, valid),
        }
        for raw, mended in zip(before, planes(after), strict=True)
    ]
