"""What the networks are used for: making the two directions equally noisy, or cleaning both."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.fitting.appearance import picked
from napari_pamreg.core.lines.network.menders import Mender
from napari_pamreg.core.lines.network.tiles import in_tiles
from napari_pamreg.core.lines.padding import featureless
from napari_pamreg.core.lines.scanlines import beside, interleave, levels
from napari_pamreg.core.lines.values.brightness import belief
from napari_pamreg.core.metrics import PLANE, blur

# The values below were set by trial, on simulated scanners and scenes.
SPECK = 4, 6  # standard deviations of the network's changes: a larger one is made in part, and then not at all
LEFT_OVER, LEFT_OVER_BLUR = 0.03, 3  # the share of the noise's variance that is too broad for the network, and px
MEAN_BLOCK = 32  # pixels each way, over which denoising keeps the mean
HELD_BACK = 0.4  # of the quieter direction's denoising, where the other was evened in full


def evened(frames: Tensor, evening: np.ndarray, network: Mender) -> Tensor:
    """Clean the noisier direction of normalised (frame, channel, line, sample) frames by its share, in place."""
    planes = frames.view(-1, 1, *frames.shape[2:])
    for first, shares in ((1, evening.ravel()), (0, -evening.ravel())):
        if chosen := np.flatnonzero(shares > 0).tolist():
            change = _sparing_specks(in_tiles(network.change, *beside(picked(planes, chosen), first)))
            change.sub_(change.mean(PLANE, True)).mul_(change.new_tensor(shares[chosen]).view(-1, 1, 1, 1))
            planes[chosen if len(chosen) < len(planes) else slice(None), :, first::2] += change
    return frames


def denoised(frames: Tensor, lowest: Tensor, network: Mender) -> Tensor:
    """Clean every line from the lines beside it, do the same with the frames turned, and take the mean.

    No pixel falls below its frame's `lowest` value.
    """

    def change_of(frames: Tensor) -> Tensor:
        return interleave(*(in_tiles(network.change, *beside(frames, first)) for first in (0, 1)))

    black, span = levels(frames)
    plain = (frames - black).div_(span)
    counted = featureless(plain).eq_(0)
    change = change_of(plain).lerp_(change_of(plain.mT.contiguous()).mT, 0.5)
    # The network sees only a few pixels round each. Where the scene is flat, a wider mean takes what it leaves.
    clean = plain.add_(change)
    detail = clean.sub_(blur(clean, LEFT_OVER_BLUR))
    left_over = LEFT_OVER * _spread(change, counted).square()
    change -= detail * (left_over / blur(detail.square(), LEFT_OVER_BLUR)).nan_to_num_(0).clamp_(max=1)
    change = _sparing_specks(change, counted)
    return torch.addcmul(frames, _keeping_means(change, (frames - lowest) / span, counted), span)


def denoising_shares(evening: np.ndarray, backward: np.ndarray) -> np.ndarray:
    """Return how fully to denoise each (frame, channel, line), so that both directions end up alike.

    Lines that were evened have only broad noise left, of which the network takes less. The others are held back too.
    """
    is_quieter = backward != (evening > 0)[..., None]
    return 1 - HELD_BACK * evening[..., None] ** 2 * is_quieter


def _spread(change: Tensor, counted: Tensor | None = None) -> Tensor:
    """A standard deviation from the mean size, which a few large values hardly sway."""
    sizes = change.abs() if counted is None else change.abs().mul_(counted).div_(counted.mean(PLANE, True))
    return sizes.mean(PLANE, True) * (np.pi / 2) ** 0.5


def _sparing_specks(change: Tensor, counted: Tensor | None = None) -> Tensor:
    """A red cell of one pixel looks like noise to the network, but stands far out of it."""
    return change.addcmul_(change, belief(change.abs().div_(_spread(change, counted)), SPECK), value=-1)


def _keeping_means(change: Tensor, height: Tensor, counted: Tensor) -> Tensor:
    """Return a change that leaves each region's mean as it is, and lowers no pixel by more than its `height`."""

    def spread_over(amount: Tensor, room: Tensor) -> Tensor:
        return room * (_local_mean(amount) / _local_mean(room)).nan_to_num_(0, 0, 0)

    change = change * counted
    change -= spread_over(change, counted)
    owed, room = (-height - change).relu_(), (height + change).relu_().mul_(counted)
    return change + owed - spread_over(owed, room).clamp_(max=room)


def _local_mean(frames: Tensor) -> Tensor:
    shape = frames.shape[-2:]
    whole_blocks = [side + -side % MEAN_BLOCK for side in shape]  # MPS cannot pool into others
    blocks = functional.avg_pool2d(functional.interpolate(frames, whole_blocks, mode="bilinear"), MEAN_BLOCK)
    return functional.interpolate(blocks, shape, mode="bilinear")
