"""A line fit in a few sentences: all that it changes, and what it could not tell."""

import numpy as np

from napari_pamreg.core.lines.frames import Frames
from napari_pamreg.core.lines.lag.model import lag_range
from napari_pamreg.core.lines.lag.places import Raster
from napari_pamreg.core.lines.lag.verdict import DOUBTS, FAILURES
from napari_pamreg.core.lines.settings import LineSettings

REUSE = {
    "own": [],
    "typical": ["This is taken for another recording, so it gets the scanner's typical lag, and no motion."],
    "none": ["The fit does not suit this recording."],
}


def of_direction(lines: str | None, raster: Raster) -> list[str]:
    if lines is None:
        return ["Neither rows nor columns show signs of a two-way scan."]
    return [f"Lines are {lines}{', and the backward ones are stored mirrored' if raster.mirrored else ''}."]


def of_places(frames: Frames, raster: Raster) -> list[str]:
    """Say how samples are moved."""
    sentences, count = [], len(frames.curve)
    if frames.curve.any() or frames.offsets.any():
        low, high = lag_range(frames.curve, frames.offsets, frames.backward, raster.length)
        takers = "the backward lines take all of it" if raster.keeps_forward else "each direction takes half"
        sentences.append(f"The lag runs from {low:.1f} to {high:.1f} px, and {takers}.")
    if frames.delays.any():
        sentences.append(f"The channels' lags differ by {np.ptp(frames.delays, 1).max():.2f} px, so each has its own.")
    if swapped := frames.backward[:, 0].sum():
        sentences.append(f"In {swapped} of {count} frames the first line runs backward.")
    if turned := frames.reversed.sum():
        sentences.append(f"In {turned} of {count} frames the slow axis runs back, so their lines are put in order.")
    if len(breaks := np.argwhere(frames.breaks)):
        frame, line = breaks[0]
        others = f", and at {len(breaks) - 1} more places" if len(breaks) > 1 else ""
        sentences.append(
            f"A line was lost or doubled before line {line} of frame {frame}{others}. "
            "The later lines are corrected, and stay one line from their true place."
        )
    if raster.times is not None:
        sentences.append("The samples are spaced evenly along the lines.")
    if frames.rigid.any():
        sentences.append(f"Frames moved by up to {np.hypot(*frames.rigid[:, :2].T).max():.1f} px.")
    return sentences


def of_values(frames: Frames, settings: LineSettings, format: int) -> list[str]:
    """Say how values are changed."""
    if settings.method == "paper":
        return ["The network paints the backward lines anew."]
    if settings.method != "move" and frames.trusted.any() and not frames.checksum.any():
        return ["Where the directions differ in tone or noise, they are matched as this image needs."] + [
            "Both directions are denoised."
        ] * settings.denoise
    tone, sharpening, count = frames.response[..., :-1].any(2), frames.response[..., -1], len(frames.curve)
    repaints = format == 1 and settings.method == "sasnet"
    changes = {
        "The backward lines' tone is matched to the forward lines'": tone,
        "The backward lines are sharpened": sharpening > 0,
        "The forward lines are sharpened": sharpening < 0,
        "The backward lines' noise is lowered to the forward lines'": frames.evening > 0,
        "The forward lines' noise is lowered to the backward lines'": frames.evening < 0,
        "The backward lines are denoised": repaints & (frames.displaced[:, None] | tone),
    }
    sentences = _by_frames({change: made.any(1).sum() for change, made in changes.items()}, count)
    if settings.denoise:
        return [*sentences, "Both directions are denoised."]
    if (counted := frames.counts.any(0)).any():
        which = "" if counted.all() else f" of channel {', '.join(map(str, np.flatnonzero(counted)))}"
        sentences.append(f"The values{which} are taken for photon counts, and stay whole and untoned.")
    return sentences


def _by_frames(changes: dict[str, int], count: int) -> list[str]:
    """Say in how many frames each change is made, unless in all, and once for those made in equally many."""
    sentences = [f"{change}." for change, made in changes.items() if made == count]
    for made in sorted(set(changes.values()) - {0, count}, reverse=True):
        alike = [change.replace("The", "the", 1) for change in changes if changes[change] == made]
        sentences.append(f"In {made} of {count} frames {', and '.join(alike)}.")
    return sentences


def of_verdicts(frames: Frames, aligned: int) -> list[str]:
    """Say which frames need nothing, failed, or are in doubt."""
    sentences, count = [], len(frames.curve)
    if aligned:
        sentences.append(
            "The lines need no correction." if aligned == count else f"{aligned} of {count} frames need no correction."
        )
    for reasons, one, many in [(FAILURES, "failed", "failed"), (DOUBTS, "is doubtful", "are doubtful")]:
        if len(flagged := np.flatnonzero(frames.among(reasons))):
            first, state = flagged[0], one if len(flagged) == 1 else many
            subject = f"{len(flagged)} of {count} frames {state}; the first is frame {first}"
            sentences.append(f"{subject if count > 1 else f'The frame {state}'}: {reasons[frames.verdict[first]]}.")
    if borrowers := (frames.displaced & ~frames.measured).sum():
        sentences.append(f"The lag of a neighbour is used in {borrowers} of them.")
    return sentences
