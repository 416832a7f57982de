"""Structures that all lean one way, such as the streaks of moving cells, a grating, or electrical ripple.

A backward line matches either neighbour of a steep streak better than their mean, and so would seem to lag.
"""

from torch import Tensor

from napari_pamreg.core.lines.batches import joined
from napari_pamreg.core.lines.lag.search import REACH
from napari_pamreg.core.lines.lag.texture import Texture, contrast, cross_correlation
from napari_pamreg.core.lines.scanlines import binned

RATIO, CHANCE = 1.2, 6  # by which a slant must beat none: a factor, and standard deviations of chance
GENTLE = 2  # bins between lines two apart, up to which the mean of the neighbours serves, unless the detail is finer
AS_WELL = 0.9  # of the match between lines two apart, which neighbours reach if they lean alike and do not lag


def slant_of(frames: Tensor, texture: Texture) -> Tensor:
    """Return the pixels a line by which the structures of each merged frame lean, or 0 unless most lean alike."""
    lines, reach = texture.backward, int(REACH * texture.backward.shape[-1])

    def match_by_shift(lines: Tensor) -> Tensor:
        return joined(lambda batch: cross_correlation(lines[batch, :-1], lines[batch, 1:], reach), lines)

    two_apart = match_by_shift(lines)
    peak, place = two_apart.max(-1)
    leans = peak > RATIO * two_apart[:, reach].relu() + CHANCE * texture.chance
    leans &= ((place - reach).abs() > GENTLE) | (two_apart[:, reach] < peak / 2)
    slant = leans * (place - reach) / 2
    if leans.any():  # a repeating pattern has many slants. One that needs no lag is the simplest.
        near_peak, near_place = match_by_shift(contrast(binned(frames[leans], texture.size))).max(-1)
        slant[leans] = (near_place - reach).float().where(near_peak > AS_WELL * peak[leans], slant[leans])
    return slant * texture.size
