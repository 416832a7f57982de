"""The lag to the nearest bin, by best paths through correlation volumes, in turn along the lines and across them."""

import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.batches import joined
from napari_pamreg.core.lines.lag.matching import (
    agreement,
    aligned_reference,
    frame_by_frame,
    line_agreement,
)
from napari_pamreg.core.lines.lag.model import Lag, fit_curve
from napari_pamreg.core.lines.lag.texture import BINS_A_SAMPLE, FFT_STEP, Texture, independent_samples, shifted

# What a path pays to move 0, 1, 2 or 3 bins in one step, then to jump anywhere.
BEND_COSTS = (0, 0.5, 1.2, 2.4, 1000)  # from segment to segment, in standard deviations of chance
SLIP_COSTS = (0, 4, 7, 10, 18)  # from line to line, in log likelihood

# The values below were set by trial, on simulated scanners and scenes.
REACH = 0.27  # of a line: lags are sought up to a quarter of it, and a little more
RETRY_RATIO, RETRY_MARGIN = 1.02, 0.02  # by which a second search must beat the first one's correlation
TIE_BREAK = 1e-3  # standard deviations of chance a bin, towards no lag
SHIFT_TOLL = 4  # standard deviations of chance that a frame must gain to leave the pooled path
OWN_PATH_TOLL = 0.6  # and this much more a segment, which a free path gains in pure noise, to take its own
CLEAR_PEAK = 4  # standard deviations of chance at which a segment's lag is known to half a bin
STRAY = 2.5  # standard deviations of chance by which one line may fall short of its neighbours' correlation
STRAY_RUN = 8  # lines whose mean may fall short by one
FAINT_LINES = 2  # standard deviations of chance: lines that correlate less cannot show a stray one
SLIP_TOLL, SLIP_TOLL_A_LINE = 10, 0.1  # log likelihood that offsets must gain over none
MOST_EXPLAINED = 0.9  # of a line's variance by its neighbours, so that no single line outvotes the rest

MAD_TO_SD = 1.25  # a normal distribution's standard deviation over its mean absolute deviation


def search(texture: Texture, may_slip: Tensor) -> Lag:
    """Return each frame's rough lag. The frames are consecutive, and weak ones lean on the rest.

    Only the frames that `may_slip` get offsets.
    """
    still = texture.backward.new_zeros(texture.backward.shape[:2])
    flat = Lag(_curves(texture, None), still)
    astray = _has_strays(texture, flat) & may_slip
    if not astray.any():
        return flat
    # A bow hides the offsets and a drift hides the bow, so each is tried first and the better result kept.
    first = _with_offsets(texture, flat, astray)
    astray &= _has_strays(texture, first)
    offsets = _offsets(texture, Lag(torch.zeros_like(flat.curve), still), astray)
    if not offsets.any():
        return first
    second = _with_offsets(texture, Lag(_curves(texture, offsets), still), astray)
    to_beat = RETRY_RATIO * agreement(texture, first) + RETRY_MARGIN
    better = (agreement(texture, second) > to_beat)[:, None]
    return Lag(second.curve.where(better, first.curve), second.offsets.where(better, first.offsets))


def strength(texture: Texture) -> Tensor:
    """Return the evidence that the backward lines follow the forward lines at some lag, alone or pooled."""
    volumes = _segment_volumes(texture, None)
    parities = [_pooled(volumes[k::2]) for k in range(min(2, len(volumes)))]
    volumes = torch.stack([*volumes, _pooled(volumes), *parities])
    totals = _total(volumes, best_paths(volumes, BEND_COSTS)) / volumes.shape[1]
    return torch.maximum(totals[: len(texture.backward)].mean(), totals[len(texture.backward) :].max())


def best_paths(scores: Tensor, costs: tuple[float, ...]) -> Tensor:
    """Viterbi: the (batch, step) states that gather most of the (batch, step, state) scores, less the costs."""
    reach, states = len(costs) - 2, torch.arange(scores.shape[-1], device=scores.device)
    table = scores.new_tensor(costs)[(states - states[:, None]).abs().clamp(max=reach + 1)]
    near = scores.new_tensor([*costs[reach:0:-1], *costs[:-1]])[:, None, None]
    totals = functional.pad(scores.transpose(0, 1), (reach, reach), value=-1e9).contiguous()
    inner, windows = (
        totals[..., reach:-reach].unbind(),
        totals.unfold(-1, len(states), 1).transpose(1, 2).unbind(),
    )
    for before, window, now in zip(inner, windows, inner[1:], strict=False):
        now += (window - near).amax(0).clamp_(min=before.amax(-1, keepdim=True) - costs[-1])
    path = [inner[-1].argmax(-1)]
    for before in inner[-2::-1]:
        path.append((before - table[path[-1]]).argmax(-1))
    return torch.stack(path[::-1], 1)


def _reach(texture: Texture) -> int:
    """The largest lag that is sought, in bins."""
    return int(REACH * texture.backward.shape[-1]) + 1


def _total(volumes: Tensor, paths: Tensor) -> Tensor:
    return volumes.gather(-1, paths[..., None]).sum((-2, -1))


def _pooled(volumes: Tensor) -> Tensor:
    return _standardised(volumes.sum(0))


def _standardised(volumes: Tensor) -> Tensor:
    return volumes / (MAD_TO_SD * volumes.abs().mean((-2, -1), keepdim=True) + 1e-9)


def _segment_volumes(texture: Texture, offsets: Tensor | None) -> Tensor:
    """Return the (frame, segment, lag) correlations over all lines, in standard deviations of chance."""
    bins, reach, run = texture.backward.shape[-1], _reach(texture), texture.run
    width = bins + 2 * reach

    def volumes(batch: slice) -> Tensor:
        reference = texture.reference[batch]
        if offsets is not None:
            reference = shifted(reference, offsets[batch, :, None] / texture.size)
        products = functional.pad(texture.backward[batch].mT @ reference, (reach, reach))
        shape = len(products), bins // run, run, 2 * reach + 1  # the diagonals near the main one
        return products.as_strided(shape, (bins * width, run * (width + 1), width + 1, 1)).sum(2)

    return _standardised(joined(volumes, texture.backward))


def _curves(texture: Texture, offsets: Tensor | None) -> Tensor:
    volumes, reach = _segment_volumes(texture, offsets), _reach(texture)
    count, segments, states = volumes.shape
    # Some scanners start every second frame in the other direction, so odd and even frames are also pooled apart.
    pools = torch.stack([_pooled(volumes), _pooled(volumes[0::2]), _pooled(volumes[1::2])])
    towards_zero = TIE_BREAK * (torch.arange(states, device=volumes.device) - reach).abs()
    own, pooled = best_paths(torch.cat([volumes, pools]) - towards_zero, BEND_COSTS).split([count, 3])
    parity = 1 + torch.arange(count, device=volumes.device) % 2
    apart = _total(pools[1:], pooled[1:]).sum() > _total(pools[1:], pooled[:1].expand(2, -1)).sum() + segments
    source = parity * apart
    shared, support = pooled[source], pools[source].gather(-1, pooled[source][..., None])[..., 0]

    # A frame may shift or negate the pooled path, or take its own, if that gains more than chance would.
    shifts = torch.arange(-reach, reach + 1, device=volumes.device)
    options = torch.cat([shared[..., None] + shifts, 2 * reach - shared[..., None] + shifts], -1).clamp(0, states - 1)
    options = torch.cat([options, own[..., None]], -1)
    tolls = volumes.new_full((options.shape[-1],), SHIFT_TOLL * segments**0.5)
    tolls[reach] = 0
    tolls[-1] += OWN_PATH_TOLL * segments
    choice = (volumes.gather(-1, options).sum(1) - tolls).argmax(-1)
    paths = options.gather(-1, choice[:, None, None].expand(-1, segments, 1))
    evidence = volumes.gather(-1, paths)[..., 0]
    evidence = evidence.where((choice == options.shape[-1] - 1)[:, None], support)
    precision = (evidence / CLEAR_PEAK).clamp(0, 1) ** 2 / (texture.size / 2) ** 2
    return fit_curve(texture.segments, (paths[..., 0] - reach).float() * texture.size, precision)


def _has_strays(texture: Texture, lag: Lag) -> Tensor:
    """Whether a frame has lines that match their neighbours too little, or is too faint to tell."""
    match, expected = line_agreement(texture, lag), texture.expected
    chance = (BINS_A_SAMPLE / texture.backward.shape[-1]) ** 0.5
    shortfall = expected - match  # a line in place is nearer its neighbours than they are to each other
    runs = functional.avg_pool1d(shortfall, STRAY_RUN, 1)
    is_faint = expected.mean(-1) < FAINT_LINES * chance
    return (shortfall.amax(-1) > STRAY * chance) | (runs.amax(-1) > chance) | is_faint


def _offsets(texture: Texture, lag: Lag, astray: Tensor) -> Tensor:
    """Return each line's offset from the curve, about the median line. They are 0 without good evidence."""
    offsets = torch.zeros_like(lag.offsets)
    if not astray.any():
        return offsets
    scores = frame_by_frame(_line_scores, texture.take(astray), lag.take(astray))
    paths = best_paths(scores, SLIP_COSTS)
    paid = scores.new_tensor(SLIP_COSTS)[paths.diff().abs().clamp(max=len(SLIP_COSTS) - 1)].sum(-1)
    gain = _total(scores, paths) - paid - scores.sum(1).amax(-1)
    found = (paths - paths.median(-1, keepdim=True).values).float() * texture.size
    offsets[astray] = found * (gain > SLIP_TOLL + SLIP_TOLL_A_LINE * scores.shape[1])[:, None]
    return offsets


def _line_scores(texture: Texture, lag: Lag) -> Tensor:
    """Return the (frame, line, lag) log likelihood that each line lies so far from the given lag."""
    backward, reference, reach = texture.backward, aligned_reference(texture, lag), _reach(texture)
    size = FFT_STEP * -(-(backward.shape[-1] + reach) // FFT_STEP)
    norms = (backward.square().sum(-1) * reference.square().sum(-1)).sqrt() + 1e-6
    spectrum = torch.fft.rfft(functional.pad(reference, (reach, 0)), size) * torch.fft.rfft(backward, size).conj()
    match = (torch.fft.irfft(spectrum, size)[..., : 2 * reach + 1] / norms[..., None]).relu_()
    return match.square_().mul_(-MOST_EXPLAINED).log1p_().mul_(-0.5 * independent_samples(backward)[..., None])


def _with_offsets(texture: Texture, lag: Lag, astray: Tensor) -> Lag:
    offsets = _offsets(texture, lag, astray)
    return Lag(_curves(texture, offsets), offsets) if offsets.any() else lag
