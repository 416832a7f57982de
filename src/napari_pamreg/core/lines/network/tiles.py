"""Running a network on frames of any size, in bounded memory."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor

TILE = 1024  # most lines and samples that a network sees at once
MARGIN = 32  # lines and samples round a tile that it sees as well
TOGETHER = 2**15  # pixels of small frames that a CPU takes in one call, which costs as much again by itself


def in_tiles(network: Callable[..., Tensor], *lines: Tensor) -> Tensor:
    """Call a network on (frame, channel, line, sample) inputs, of which it renders the second."""

    def cuts(size: int) -> list[tuple[int, int]]:
        count = -(-size // TILE)
        return list(itertools.pairwise(size * k // count for k in range(count + 1)))

    inputs = [each.flatten(0, 1) for each in lines]
    count, height, width = inputs[1].shape
    # A CPU splits its sums by the batch. So that a frame gets the same pixels in any company, all are of one size.
    size = max(1, TOGETHER // (height * width)) if inputs[1].is_cpu else count
    if spare := -count % size:
        inputs = [torch.cat([each, each[:1].expand(spare, -1, -1)]) for each in inputs]
    result = inputs[1].new_empty(inputs[1].shape)
    for first, (top, bottom), (left, right) in itertools.product(range(0, count, size), cuts(height), cuts(width)):
        part, y, x = slice(first, first + size), max(0, top - MARGIN), max(0, left - MARGIN)
        tile = network(*(each[part, y : bottom + MARGIN, x : right + MARGIN] for each in inputs))
        result[part, top:bottom, left:right] = tile[:, top - y : bottom - y, left - x : right - x]
    return result[:count].unflatten(0, lines[1].shape[:2])
