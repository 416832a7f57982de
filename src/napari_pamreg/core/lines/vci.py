"""The vessel continuity index (VCI): 1 where vessels run smoothly from line to line, and less where they are combs."""

import warnings
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self

import cv2
import numpy as np
import torch

from napari_pamreg.core.lines.lag.orientation import comb_direction
from napari_pamreg.core.lines.lag.texture import merged
from napari_pamreg.core.lines.recording import Recording, to_tensor
from napari_pamreg.core.lines.scanlines import levels, patched
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.roi import Region, region
from napari_pamreg.core.threads import side_by_side

THRESHOLD = 0.05  # τ of Eq. 21: the share of white above which a pixel is vessel
EDGE = 0.3  # τ max of Eq. 21
FEWEST = 5  # vessel pixels that make a score
ABOVE_NOISE = 3  # standard deviations of noise that a vessel must also reach
NOISE_LINES = 64  # forward lines that the noise is measured on
QUIET_ROUGHNESS = 0.319 * 6**0.5  # the lower quartile of unit noise's absolute second differences
NO_VESSEL = "no vessel"
Direction = Literal["auto", "columns", "rows"]


class Continuity(NamedTuple):
    """One frame as (line, sample), ready to be scored in any region."""

    vessel: np.ndarray  # the forward-line pixels that are vessel
    step: np.ndarray  # their mean difference from the backward lines on either side, as a share of white

    @classmethod
    def of(cls, lines: np.ndarray) -> Self:
        """Takes `unit_lines`. Vessels and white are taken from every second line, so a comb does not change them."""
        forward = np.ascontiguousarray(lines[0::2])
        roughness = np.abs(np.diff(forward[:: 1 + len(forward) // NOISE_LINES], 2))
        roughness = roughness[np.isfinite(roughness)]
        noise = np.quantile(roughness, 0.25) / QUIET_ROUGHNESS if roughness.size else 0  # vessels are the rough part
        padded = np.pad(lines[1::2], ((1, len(lines) % 2), (0, 0)), "edge")
        steps = (np.abs(forward - padded[:-1]) + np.abs(forward - padded[1:])) / 2
        is_bright = cv2.blur(cv2.patchNaNs(forward, 0), (3, 1)) > max(THRESHOLD, ABOVE_NOISE * noise)
        vessel, step = np.zeros(lines.shape, bool), np.zeros_like(lines)
        vessel[0::2] = is_bright & np.isfinite(steps)
        step[0::2] = np.fmin(steps, 1) * vessel[0::2]
        return cls(vessel, step)

    def over(self, where: Region) -> float:
        steps = self.step[where.box][where.mask & self.vessel[where.box]]
        return _index(float(steps.mean(dtype=float))) if steps.size >= FEWEST else np.nan

    def local(self, window: int) -> np.ndarray:
        """Return the VCI of the square round each pixel, with NaN where it holds no vessel."""
        count, total = (cv2.boxFilter(a.astype(np.float32), -1, (window, window), normalize=False) for a in self)
        return _index(total / np.where(count > FEWEST - 0.5, count, np.nan))


def _without_combs(lines: np.ndarray, window: int) -> np.ndarray:
    """Return the share of the steps between lines, in the square round each pixel, that are not a comb's teeth.

    A tooth is how far a pixel lies beyond both its neighbours. Thin vessels and noise make teeth too, and no fewer
    among the lines of one direction, so only the excess counts.
    """
    lines, vessel = np.nan_to_num(lines), Continuity.of(lines).vessel
    near = vessel | np.roll(vessel, 1, 0)

    def total(values: np.ndarray) -> np.ndarray:
        return cv2.boxFilter((values * near).astype(np.float32), -1, (window, window), normalize=False)

    def steps_and_teeth(apart: int) -> tuple[np.ndarray, np.ndarray]:
        padded = np.pad(lines, ((apart, apart), (0, 0)), "reflect")
        earlier, later = padded[: -2 * apart], padded[2 * apart :]
        steps = np.abs(lines - earlier) + np.abs(lines - later)
        return total(steps), total(steps - np.abs(later - earlier))

    (steps, teeth), (_, usual) = steps_and_teeth(1), steps_and_teeth(2)
    share = 1 - (teeth - usual).clip(0) / (steps + 1e-6)
    share[(total(vessel) < FEWEST - 0.5) | ~near] = np.nan
    return share


def unit_lines(frame: np.ndarray, rows: bool) -> np.ndarray:
    """Return a (Y, X) frame as (line, sample), with black at 0, white at 1, and NaN for what is not finite."""
    lines, missing = patched(to_tensor(frame if rows else frame.T, torch.device("cpu")))
    black, span = levels(lines)
    lines = (lines - black) / span
    return (lines if missing is None else lines.masked_fill(missing, torch.nan)).numpy()


def runs_in_rows(recording: Recording, lines: str) -> bool:
    """Lines are columns unless the user, or a comb in the middle frame, says rows."""
    if LineSettings.of(lines=lines).lines != "auto":
        return lines == "rows"
    middle = recording.pictures(slice(recording.count // 2, recording.count // 2 + 1))
    return comb_direction(merged(to_tensor(middle, torch.device("cpu")))) == "across"


def vci(image: Any, roi: Any = None, *, lines: Direction = "auto") -> Any:
    """Return the vessel continuity of a (Y, X) image, or an array of it with the frame axes and then the channels.

    It does not depend on the intensity scale. Blur raises it too, so compare it before and after correction.

    Parameters
    ----------
    roi
        A boolean (Y, X) mask, or a polygon of (N, 2) corners in (y, x). With no vessel in it, the result is NaN.
    lines
        Whether the scan lines are columns or rows. `auto` takes columns unless the rows show combs.
    """
    recording = Recording.of(image, None)
    where = region(roi, recording.plane)

    def score(frame: np.ndarray, rows: bool) -> float:
        return Continuity.of(unit_lines(frame, rows)).over(where.by_lines(rows))

    return _reported(_of_each(recording, lines, score))


def vci_map(image: Any, window: int = 31, *, lines: Direction = "auto", relative: bool = False) -> np.ndarray:
    """Return the VCI of the `window`-pixel square round each pixel, or NaN where it holds no vessel.

    Frames and channels come first, as in `vci`. Y and X are in the image's own order.

    Parameters
    ----------
    relative
        The VCI is lower at bright, sharp vessels, even without a comb. This measures it against the vessels' own
        contrast instead: 1 wherever there is no comb, towards 0 where there is nothing else, and NaN off the vessels.
    """

    def local(frame: np.ndarray, rows: bool) -> np.ndarray:
        unit = unit_lines(frame, rows)
        found = _without_combs(unit, window) if relative else Continuity.of(unit).local(window)
        return found if rows else found.T

    recording = Recording.of(image, None)
    maps = _of_each(recording, lines, local)
    return maps if recording.axes.index("Y") < recording.axes.index("X") else maps.swapaxes(-2, -1)


def vci_as_printed(image: Any, roi: Any = None, *, lines: Direction = "auto", white: float | None = None) -> Any:
    """Return Eq. 21 of the SAS-Net paper, for comparison with published figures. The rest is as in `vci`.

    Its Sobel kernel compares lines j - 1 and j + 1, which were scanned the same way, so it does not see combs.
    Each frame is divided by `white`: by default 1 if it is already within 0..1, and otherwise its maximum.
    """
    recording = Recording.of(image, None)
    where = region(roi, recording.plane)

    def score(frame: np.ndarray, rows: bool) -> float:
        values = frame.astype(float) / (white or max(1, np.nanmax(frame)))
        edges = np.abs(cv2.Sobel(values, cv2.CV_64F, int(not rows), int(rows)))
        vessel = (values > THRESHOLD) & np.isfinite(edges)
        boundary = np.indices(frame.shape, sparse=True)[int(not rows)] % 2 == 1
        count, total = where.total(vessel), where.total(np.where(vessel & boundary, edges, 0))
        return 1 - total / count / EDGE if count else np.nan

    return _reported(_of_each(recording, lines, score))


def _index(step: Any) -> Any:
    return 1 - step / (2 * EDGE)  # Eq. 21 adds the steps at every second line and divides by the pixels of all


def _of_each(recording: Recording, lines: str, score: Callable[[np.ndarray, bool], Any]) -> np.ndarray:
    """Score each frame's and channel's (Y, X) picture, given whether its lines are rows."""
    rows = runs_in_rows(recording, lines)
    pictures = (picture.T for k in range(recording.count) for picture in recording.pictures(slice(k, k + 1))[0])
    scores = np.array(list(side_by_side(lambda picture: score(picture, rows), pictures)))
    channels = [recording.channels] if {"C", "S"} & set(recording.axes) else []
    return scores.reshape((*recording.frame_shape, *channels, *scores.shape[1:]))


def _reported(scores: np.ndarray) -> Any:
    if np.isnan(scores).any():
        warnings.warn(f"There is {NO_VESSEL} in the region, so it has no VCI and the result is NaN.", stacklevel=3)
    return scores if scores.ndim else float(scores)
