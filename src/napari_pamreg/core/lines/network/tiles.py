"""Running a network on frames of any size, in bounded memory."""

import itertools
from collections.abc import Callable

from torch import Tensor

TILE = 1024  # most lines and samples that a network sees at once
MARGIN = 32  # lines and samples round a tile that it sees as well


def in_tiles(network: Callable[..., Tensor], *lines: Tensor) -> Tensor:
    """Call a network on (frame, channel, line, sample) inputs, of which it renders the second."""

    def cuts(size: int) -> list[tuple[int, int]]:
        count = -(-size // TILE)
        return list(itertools.pairwise(size * k // count for k in range(count + 1)))

    inputs = [each.flatten(0, 1) for each in lines]
    result = inputs[1].new_empty(inputs[1].shape)
    # A CPU splits its sums by the batch, so there each frame goes alone and gets the same pixels in any company.
    frames = [slice(k, k + 1) for k in range(len(result))] if result.is_cpu else [slice(None)]
    for part, (top, bottom), (left, right) in itertools.product(frames, *map(cuts, result.shape[-2:])):
        y, x = max(0, top - MARGIN), max(0, left - MARGIN)
        tile = network(*(each[part, y : bottom + MARGIN, x : right + MARGIN] for each in inputs))
        result[part, top:bottom, left:right] = tile[:, top - y : bottom - y, left - x : right - x]
    return result.unflatten(0, lines[1].shape[:2])
