"""Measuring each frame's motion against a median template."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.lag.texture import correlation
from napari_pamreg.core.lines.motion.model import TILE, Motion, bin_centres, nodes
from napari_pamreg.core.metrics import blur

TURNS = (0, -3, 3, -6, 6, -9, 9, -12, 12)  # degrees from which a frame's turn is refined
TURN_HANDICAP = 0.85  # on a turned match: in a faint frame, chance must not pass for a turn
COARSEST, FEWEST_BINS = 128, 16  # bins along the longer side at the first scale, and at least along the shorter
FINER_SCALES = 2  # halvings after that: some 512 bins across place a frame to a hundredth of one
STEPS, POLISHING_STEPS = 5, 2  # Newton steps at a scale, and for a rigid move at the finer ones
NOISE_BLUR, BACKGROUND_BLUR = 0.8, 3  # bins: detail between these two scales is compared
BINS_A_SAMPLE = 8  # bins of that detail that count as one independent sample
EDGE = 3  # bins that the filters distort
OUTLIER = 4  # a bin's squared error over the mean, at which it counts half
FIELD_BLUR = 1.2  # nodes over which the elastic field's evidence is pooled, at the finest scale
FIELD_DAMPING = 0.05  # of the mean evidence, so that empty regions stay put


def template_of(frames: Tensor, elastic: bool, check_cancelled: Callable[[], object]) -> Tensor:
    """Return the median of (frame, line, sample) frames, aligned at their median position."""
    # The frame whose texture is most like its neighbours' is a safe start: it is neither blank nor foreign.
    coarse = _texture(frames, _sizes(frames.shape[-2:])[0])
    spectra = torch.fft.rfft2(coarse)
    likeness = torch.stack([torch.fft.irfft2(spectra * one.conj()).amax((1, 2)).median() for one in spectra])
    template = frames[likeness.argmax()]
    for _ in range(2):
        parts = []
        for frame in frames:
            check_cancelled()
            parts.append(register(frame[None], template, elastic)[0])
        rigid, field = map(torch.cat, zip(*parts, strict=True))
        centred = Motion(rigid - rigid.median(0).values, field - field.mean(0))
        warped, inside = warp(frames, centred.positions(frames.shape[-2:]))  # type: ignore[arg-type]
        median = warped.where(inside, torch.nan).nanmedian(0).values
        template = median.where(median.isfinite(), warped.mean(0))
    return template


def register(frames: Tensor, template: Tensor, elastic: bool) -> tuple[Motion, Tensor]:
    """Return each frame's motion, and its agreement with the template in standard deviations of chance."""
    shape = template.shape[0], template.shape[1]
    motion = Motion(frames.new_zeros(len(frames), 3), frames.new_zeros(len(frames), 2, *nodes(shape, elastic)))
    for level, size in enumerate(_sizes(shape)):
        fixed, moving = _texture(template[None], size), _texture(frames, size)
        if level == 0:
            motion = motion._replace(rigid=_best_pose(fixed, moving, shape, size))
        for step in range(STEPS if elastic or level == 0 else POLISHING_STEPS):
            warped, inside = warp(moving, motion.positions(shape, size))
            terms = _normal_terms(fixed, warped, inside, size)
            if level == 0 or step == 0 or not elastic:
                motion = motion._replace(rigid=motion.rigid + _rigid_step(terms, motion.rigid[:, 2], shape, size))
            else:
                motion = motion._replace(field=motion.field + _elastic_step(terms, motion.field.shape[-2:], size))
        if level == 0:
            score = correlation(fixed, warped * inside) * (fixed.numel() / BINS_A_SAMPLE) ** 0.5
    return motion, score


def _sizes(shape: tuple[int, ...]) -> list[int]:
    """Bin sizes, halving from the coarsest. That one comes twice: rigid, then as asked."""
    halvings = max(0, min(round(math.log2(max(shape) / COARSEST)), int(math.log2(min(shape) / FEWEST_BINS))))
    finest = max(0, halvings - FINER_SCALES)
    return [2**k for k in (halvings, *range(halvings, finest - 1, -1))]


def _texture(frames: Tensor, size: int) -> Tensor:
    smooth = blur(functional.avg_pool2d(frames[:, None], size)[:, 0], NOISE_BLUR)
    detail = smooth - blur(smooth, BACKGROUND_BLUR)
    return detail / (detail.square().mean((1, 2), keepdim=True).sqrt() + 1e-6)


def _best_pose(fixed: Tensor, moving: Tensor, shape: tuple[int, int], size: int) -> Tensor:
    """Correlate each frame with the template at a few turns, and return the best rigid motion to a whole bin."""
    height, width = fixed.shape[-2:]
    turns = fixed.new_tensor(TURNS).deg2rad()
    undo = Motion(functional.pad(-turns[:, None], (2, 0)), fixed.new_zeros(len(turns), 2, 1, 1))
    turned = torch.mul(*warp(fixed.expand(len(turns), -1, -1), undo.positions(shape, size)))
    surfaces = torch.fft.irfft2(torch.fft.rfft2(moving)[:, None] * torch.fft.rfft2(turned).conj(), (height, width))
    surfaces[:, 1:] *= TURN_HANDICAP
    peak = torch.fft.fftshift(surfaces, (2, 3)).flatten(1).argmax(1)
    shift = torch.stack([peak // width % height - height // 2, peak % width - width // 2], 1) * size
    return torch.cat([shift.float(), turns[peak // (height * width), None]], 1)


def warp(frames: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """Return the frames read at the positions, and where those lie inside them."""
    y, x = (positions[:, axis].mul(2 / (frames.shape[1 + axis] - 1)).sub_(1) for axis in (0, 1))
    warped = functional.grid_sample(frames[:, None], torch.stack([x, y], -1), padding_mode="border", align_corners=True)
    return warped[:, 0], torch.maximum(x.abs_(), y.abs_()) <= 1


def _normal_terms(fixed: Tensor, warped: Tensor, inside: Tensor, size: int) -> Tensor:
    """Return (frame, 5, line, sample): the three entries of each bin's normal matrix, then its right-hand side."""
    error = fixed - warped
    weight = inside / (1 + error.square() / (OUTLIER * error.square().mean((1, 2), keepdim=True) + 1e-6))
    weight[:, :EDGE] = weight[:, -EDGE:] = weight[..., :EDGE] = weight[..., -EDGE:] = 0
    down, right = (slope / size for slope in torch.gradient(torch.lerp(fixed, warped, 0.5), dim=(1, 2)))
    return torch.stack([down * down, down * right, right * right, down * error, right * error], 1) * weight[:, None]


def _rigid_step(terms: Tensor, angle: Tensor, shape: tuple[int, int], size: int) -> Tensor:
    line, sample = bin_centres(shape, size, terms.device)
    aa, ab, bb, a, b = terms.unbind(1)
    turn_a, turn_b = ab * line - aa * sample, bb * line - ab * sample  # a turn moves a point by (-sample, line)
    rows = [
        (aa, ab, turn_a, a),
        (ab, bb, turn_b, b),
        (turn_a, turn_b, turn_b * line - turn_a * sample, b * line - a * sample),
    ]
    system = torch.stack([entry.mean((1, 2)) for row in rows for entry in row], 1).view(-1, 3, 4)
    damping = torch.diag(terms.new_tensor([1e-6, 1e-6, 1e-6 * max(shape) ** 2]))
    down, right, turn = torch.linalg.solve(system[..., :3] + damping, system[..., 3]).T
    return torch.stack([angle.cos() * down - angle.sin() * right, angle.sin() * down + angle.cos() * right, turn], 1)


def _elastic_step(terms: Tensor, grid: torch.Size, size: int) -> Tensor:
    tiles = functional.interpolate(functional.avg_pool2d(terms, max(1, TILE // size // 2)), grid, mode="bilinear")
    aa, ab, bb, a, b = blur(tiles, FIELD_BLUR * size**0.5).unbind(1)
    damping = FIELD_DAMPING * (aa + bb).mean((1, 2), keepdim=True) + 1e-9
    aa, bb = aa + damping, bb + damping
    step = torch.stack([bb * a - ab * b, aa * b - ab * a], 1) / (aa * bb - ab * ab)[:, None]
    return blur(step, 1)
