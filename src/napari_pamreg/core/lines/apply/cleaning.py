"""What the default network is used for: making the two directions equally noisy, or cleaning both."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.network.sasnet import ResidualSasNet
from napari_pamreg.core.lines.network.tiles import in_tiles
from napari_pamreg.core.lines.scanlines import beside, featureless, interleave, levels
from napari_pamreg.core.lines.values.brightness import belief
from napari_pamreg.core.metrics import blur, masked_mean

# The values below were set by trial, on simulated scanners and scenes.
SPECK = 4, 6  # standard deviations of the network's changes: a larger one is made in part, and then not at all
LEFT_OVER, LEFT_OVER_BLUR = 0.03, 3  # the share of the noise's variance that is too broad for the network, and px
MEAN_BLOCK = 32  # pixels each way, over which denoising keeps the mean
HELD_BACK = 0.4  # of the quieter direction's denoising, where the other was evened in full


def evened(frames: Tensor, seen: Tensor, evening: np.ndarray, network: ResidualSasNet) -> Tensor:
    """Clean the noisier direction of normalised (frame, channel, line, sample) frames by its share, in place."""
    for first, shares in ((1, evening), (0, -evening)):
        if (shares > 0).any():
            chosen, amounts = torch.tensor(shares > 0), frames.new_tensor(shares[shares > 0])
            before, own, after = beside(frames[chosen][None], first)
            known = seen.expand_as(frames)[chosen][None, :, first::2]
            change = _sparing_specks(in_tiles(network.mended, before, own, after, known).sub_(own), known)
            change -= masked_mean(change, known).nan_to_num_(0)[..., None, None]
            frames[..., first::2, :][chosen] += change[0] * amounts[:, None, None]
    return frames


def denoised(frames: Tensor, lowest: Tensor, network: ResidualSasNet) -> Tensor:
    """Clean every line from the lines beside it, do the same with the frames turned, and take the mean.

    No pixel falls below its frame's `lowest` value.
    """

    def cleaned(frames: Tensor) -> Tensor:
        return interleave(*(in_tiles(network.mended, *beside(frames, first)) for first in (0, 1)))

    black, span = levels(frames)
    plain = (frames - black).div_(span)
    counted = ~featureless(plain)
    clean = torch.lerp(cleaned(plain), cleaned(plain.mT.contiguous()).mT, 0.5)
    # The network sees only a few pixels round each. Where the scene is flat, a wider mean takes what it leaves.
    detail = clean - blur(clean, LEFT_OVER_BLUR)
    left_over = LEFT_OVER * _spread(clean - plain, counted).square()
    clean -= detail * (left_over / blur(detail.square(), LEFT_OVER_BLUR)).nan_to_num_(0).clamp_(max=1)
    change = _sparing_specks(clean - plain, counted)
    return torch.addcmul(frames, _keeping_means(change, (frames - lowest) / span, counted), span)


def denoising_shares(evening: np.ndarray, backward: np.ndarray) -> np.ndarray:
    """Return how fully to denoise each (frame, channel, line), so that both directions end up alike.

    Lines that were evened have only broad noise left, of which the network takes less. The others are held back too.
    """
    is_quieter = backward != (evening > 0)[..., None]
    return 1 - HELD_BACK * evening[..., None] ** 2 * is_quieter


def _spread(change: Tensor, counted: Tensor) -> Tensor:
    """A standard deviation from the mean size, which a few large values hardly sway."""
    return masked_mean(change.abs(), counted)[..., None, None] * (np.pi / 2) ** 0.5


def _sparing_specks(change: Tensor, counted: Tensor) -> Tensor:
    """A red cell of one pixel looks like noise to the network, but stands far out of it."""
    return change * (1 - belief(change.abs() / _spread(change, counted), SPECK))


def _keeping_means(change: Tensor, height: Tensor, counted: Tensor) -> Tensor:
    """Return a change that leaves each region's mean as it is, and lowers no pixel by more than its `height`."""

    def spread_over(amount: Tensor, room: Tensor) -> Tensor:
        return room * (_local_mean(amount) / _local_mean(room)).nan_to_num_(0, 0, 0)

    change = change * counted
    change -= spread_over(change, counted.float())
    owed, room = (-height - change).relu_(), (height + change).relu_().mul_(counted)
    return change + owed - spread_over(owed, room).clamp_(max=room)


def _local_mean(frames: Tensor) -> Tensor:
    count, length = frames.shape[-2:]
    blocks = functional.adaptive_avg_pool2d(frames, (-(-count // MEAN_BLOCK), -(-length // MEAN_BLOCK)))
    return functional.interpolate(blocks, (count, length), mode="bilinear")
