"""Other ways to correct a (T, Y, X) stack whose lines are columns. Each takes and returns a host array."""

from collections.abc import Callable

import cv2
import numpy as np
import torch

from napari_pamreg.core.lines.network.sasnet import PaperSasNet

from .scanners import shifted
from .trials import Correct

STEPS = 10  # to a pixel, in the search for the best shift


def best_shift(stack: np.ndarray, forward_share: float) -> np.ndarray:
    """Undo the one shift a frame that correlates the directions best. The even lines take `forward_share` of it."""
    result = stack.astype(float)
    padded = 2 * stack.shape[-2]
    for frame in result.reshape(-1, *stack.shape[-2:]):
        odd, between_even = frame[:, 1:-1:2], (frame[:, :-2:2] + frame[:, 2::2]) / 2
        ours, theirs = (np.fft.rfft(lines - lines.mean(0), padded, axis=0) for lines in (odd, between_even))
        peak = np.fft.irfft((ours * theirs.conj()).sum(1), padded * STEPS).argmax() / STEPS
        shift = peak if peak < padded / 2 else peak - padded
        frame[:, 0::2] = shifted(frame[:, 0::2], -forward_share * shift)
        frame[:, 1::2] = shifted(frame[:, 1::2], (1 - forward_share) * shift)
    return result


def frame_by_frame(register: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Correct:
    """Make a corrector of a function that moves the backward lines onto their forward neighbours' mean."""

    def correct(stack: np.ndarray) -> np.ndarray:
        result = stack.astype(np.float32)
        for frame in result:
            forward = frame[:, 0::2]
            reference = (forward + np.hstack([forward[:, 1:], forward[:, -1:]])) / 2
            frame[:, 1::2] = register(reference, np.ascontiguousarray(frame[:, 1::2]))
        return result

    return correct


def displaced(image: np.ndarray, down: np.ndarray | float, right: np.ndarray | float) -> np.ndarray:
    y, x = np.indices(image.shape, np.float32)
    return cv2.remap(image, x + right, y + down, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


@frame_by_frame
def phase_correlation(reference: np.ndarray, backward: np.ndarray) -> np.ndarray:
    (_, down), _ = cv2.phaseCorrelate(reference, backward)
    return displaced(backward, down, 0)


@frame_by_frame
def optical_flow(reference: np.ndarray, backward: np.ndarray) -> np.ndarray:
    """OpenCV's dense inverse search, at its most accurate preset."""
    pair = (cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U) for image in (reference, backward))
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(*pair, None)
    return displaced(backward, flow[..., 1], flow[..., 0])


@frame_by_frame
def demons(reference: np.ndarray, backward: np.ndarray) -> np.ndarray:
    """SimpleITK's symmetric Demons on three levels, after histogram matching."""
    import SimpleITK

    fixed, moving = map(SimpleITK.GetImageFromArray, (reference, backward))
    moving, field = SimpleITK.HistogramMatching(moving, fixed), None
    solver = SimpleITK.FastSymmetricForcesDemonsRegistrationFilter()
    solver.SetNumberOfIterations(20)
    solver.SetStandardDeviations(3)
    for factor in (8, 3, 1):
        pair = [SimpleITK.BinShrink(image, (factor, factor)) for image in (fixed, moving)]
        field = solver.Execute(
            *pair, *([SimpleITK.Resample(field, pair[0], useNearestNeighborExtrapolator=True)] if field else [])
        )
    flow = SimpleITK.GetArrayFromImage(field).astype(np.float32)
    return displaced(SimpleITK.GetArrayFromImage(moving), flow[..., 1], flow[..., 0])


def paper_network(device: torch.device) -> Correct:
    """The published network in plain float32, a frame at a time. Untrained, so only its time means anything."""
    network = PaperSasNet().to(device).eval()

    @torch.inference_mode()
    def correct(stack: np.ndarray) -> np.ndarray:
        result = stack.astype(np.float32)
        for frame in result:
            lines = torch.from_numpy(frame).to(device).T[None].contiguous() / 4095
            frame[:, 1::2] = (4095 * network(lines[:, 0::2], lines[:, 1::2]))[0].T.cpu().numpy()
        return result

    return correct
