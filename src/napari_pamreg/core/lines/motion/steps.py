"""Newton steps for a motion through which one texture is read, so that it comes closer to a fixed one."""

from functools import lru_cache

import torch
from torch import Tensor

from napari_pamreg.core.lines.motion.model import TILE, Motion, Shape, as_grid, bin_centres, sampled
from napari_pamreg.core.lines.motion.scales import mean_square

EDGE = 3  # bins that the filters distort
OUTLIER = 4  # a bin's squared error over the mean, at which it counts half
FIELD_BLUR = 1.15  # nodes over which the elastic field's evidence is pooled, in bins of one pixel
STEP_BLUR = 1  # nodes over which each of its steps is smoothed
FEWEST_RUNS = 32  # into which the lines are summed for that
FIELD_DAMPING = 0.05  # of the mean evidence, so that empty regions stay put
RIGID_DAMPING = 1e-5  # likewise, so that a frame of stripes does not slide along them


def read_through(bins: Tensor, motion: Motion, shape: Shape, size: int, edge: int = 0) -> tuple[Tensor, Tensor]:
    """Read (frame, line, sample) bins, or one dense texture, through each motion.

    Also return 1 where that is at least `edge` bins inside them, and else 0.
    """
    positions = motion.positions(shape, size)
    grid = as_grid(positions, positions.shape[2:])
    moved = sampled(bins[:, None].expand(len(grid), -1, -1, -1), grid)[:, 0]
    line, sample = (grid[:, axis].abs_().le_(1 - 2 * edge / (count - 1)) for axis, count in enumerate(moved.shape[1:]))
    return moved, line.mul_(sample)


def steepness(texture: Tensor) -> Tensor:
    """Return how many times steeper one texture is than its slopes, which are taken over two bins, make it seem."""
    near, far = (
        mean_square(texture[:, gap:] - texture[:, :-gap]) + mean_square(texture[..., gap:] - texture[..., :-gap])
        for gap in (1, 2)
    )
    return ((4 * near + 1e-6) / (far + 1e-6)).sqrt().flatten()


def normal_terms(fixed: Tensor, moved: Tensor, inside: Tensor, size: int) -> Tensor:
    """Return (frame, 2, 3, line, sample): each bin's normal matrix, with its right-hand side as a third column.

    The slopes are the mean of both textures'. The bins at the edges are left out.
    """
    inner, before, after = slice(EDGE, -EDGE), slice(EDGE - 1, -EDGE - 1), slice(EDGE + 1, 1 - EDGE)
    both, weight = fixed + moved, inside[:, inner, inner]
    columns = weight.new_empty(len(moved), 3, *weight.shape[1:])
    down, right, error = columns.unbind(1)
    torch.sub(both[:, after, inner], both[:, before, inner], out=down)
    torch.sub(both[:, inner, after], both[:, inner, before], out=right)
    torch.sub(fixed[:, inner, inner], moved[:, inner, inner], out=error).mul_(4 * size)  # as the slopes are scaled
    weight = weight / torch.addcmul(OUTLIER * mean_square(error) + 1e-6, error, error)
    return (columns[:, :2] * weight[:, None])[:, :, None] * columns[:, None]


def rigid_step(terms: Tensor, angle: Tensor, shape: Shape, size: int) -> Tensor:
    """Return the (frame, 3) change of shift and turn. A turn moves the point (line, sample) by (-sample, line)."""
    by_line, by_sample = _powers(shape, size, terms.device)
    moments = by_line @ terms @ by_sample.T  # the terms' sums, times each power of the line and of the sample
    (aa, ab, a), (_, bb, b) = (row.unbind(1) for row in moments.unbind(1))
    turn_a, turn_b = ab[:, 1, 0] - aa[:, 0, 1], bb[:, 1, 0] - ab[:, 0, 1]
    rows = [
        (aa[:, 0, 0], ab[:, 0, 0], turn_a, a[:, 0, 0]),
        (ab[:, 0, 0], bb[:, 0, 0], turn_b, b[:, 0, 0]),
        (turn_a, turn_b, aa[:, 0, 2] - 2 * ab[:, 1, 1] + bb[:, 2, 0], b[:, 1, 0] - a[:, 0, 1]),
    ]
    system = torch.stack([entry for row in rows for entry in row], 1).view(-1, 3, 4)
    system.diagonal(0, 1, 2).add_(RIGID_DAMPING * (system[:, :1, 0] + system[:, 1:2, 1]) + 1e-9)
    down, right, turn = torch.linalg.solve_ex(system[..., :3], system[..., 3]).result.T
    cos, sin = angle.cos(), angle.sin()
    return torch.stack([cos * down - sin * right, sin * down + cos * right, turn / max(shape)], 1)


def elastic_step(terms: Tensor, grid: Shape, shape: Shape, size: int) -> Tensor:
    """Return the (frame, 2, node, node) change of the field, from the terms round each node."""
    run = max(1, min(TILE // size // 2, terms.shape[-2] // FEWEST_RUNS))  # summing first spares weighing
    by_line, down = _pooling(grid[0], shape[0], size, run, terms.device)
    by_sample, right = _pooling(grid[1], shape[1], size, 1, terms.device)
    runs = terms[..., : by_line.shape[1] * run, :].unflatten(-2, (-1, run)).sum(-2)
    aa, ab, a, _, bb, b = (by_line @ runs @ by_sample.T).flatten(1, 2).unbind(1)
    damping = FIELD_DAMPING * (aa + bb).mean((1, 2), keepdim=True) + 1e-9
    aa, bb = aa + damping, bb + damping
    step = torch.stack([bb * a - ab * b, aa * b - ab * a], 1) / (aa * bb - ab * ab)[:, None]
    return down @ step @ right.T


@lru_cache(16)
def _powers(shape: Shape, size: int, device: torch.device) -> tuple[Tensor, ...]:
    """Return the (3, bin) powers 0 to 2 of the inner bins' places along each axis, as shares of the longer side."""
    places = (each.flatten()[EDGE:-EDGE] / max(shape) for each in bin_centres(shape, size, device))
    return tuple(torch.stack([torch.ones_like(each), each, each * each]) for each in places)


@lru_cache(16)
def _pooling(count: int, length: int, size: int, run: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return each node's Gaussian weights of the whole runs of inner bins, and those of the other nodes."""
    nodes = torch.arange(count, device=device) + 0.5
    runs = EDGE + (torch.arange((length // size - 2 * EDGE) // run, device=device) + 0.5) * run
    return _gaussian(nodes, runs * (size * count / length), FIELD_BLUR * size**0.5), _gaussian(nodes, nodes, STEP_BLUR)


def _gaussian(centres: Tensor, places: Tensor, sigma: float) -> Tensor:
    weights = (-0.5 * ((centres[:, None] - places) / sigma).square()).softmax(1)
    return weights * (weights > 1e-6)  # the tiniest numbers are slow to multiply
