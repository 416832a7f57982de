"""Measuring each frame's motion against a template. Both come as `in_template_bins` gives them."""

import torch
from torch import Tensor
from torch.nn import functional

from napari_pamreg.core.lines.motion.model import Motion, Shape, nodes
from napari_pamreg.core.lines.motion.scales import dense_textures, mean_square, textures
from napari_pamreg.core.lines.motion.steps import EDGE, elastic_step, normal_terms, read_through, rigid_step, steepness

TURNS = (0, -3, 3, -6, 6, -9, 9, -12, 12)  # degrees from which a frame's turn is refined
TURN_HANDICAP = 0.85  # on a turned match: in a faint frame, chance must not pass for a turn
FIRST_STEPS = 3  # Newton steps for the rigid part at the first scale. Each finer scale takes one.
ELASTIC_STEPS = 5  # at each scale
STRIDE = 1.6  # times an elastic step is taken, since pooling shortens it
LEAST_CORRELATION = 0.2  # by which a step is scaled
BINS_A_SAMPLE = 8  # bins of a texture that count as one independent sample


class Reference:
    """A template for frames of some shape, with all that their comparisons share."""

    def __init__(self, template: Tensor, shape: Shape) -> None:
        self.template, self.shape, self._textures = template, shape, dense_textures(template, shape)
        self._steepness = {size: steepness(each) for size, each in textures(template[None], shape).items()}
        self._size = size = max(self._textures)
        self._turns = turns = template.new_tensor(TURNS).deg2rad()
        undo = Motion(functional.pad(-turns[:, None], (2, 0)), turns.new_zeros(len(turns), 2, 1, 1))
        turned, inside = read_through(self._textures[size], undo, shape, size)
        self._spectra = torch.fft.rfft2(turned * inside).conj_physical()
        self._spectra[1:] *= TURN_HANDICAP

    def register(self, frames: Tensor, elastic: bool) -> tuple[Motion, Tensor]:
        """Return each frame's motion, and its agreement with the template in standard deviations of chance.

        It is the template that is moved onto each frame, since its texture can be made finely once for all of them.
        """
        shape, levels = self.shape, textures(frames, self.shape)
        pose = Motion(self._best_pose(levels[self._size]), frames.new_zeros(len(frames), 2, 1, 1))
        back = pose.inverse(shape)
        for _ in range(FIRST_STEPS):
            back, correlation = self._stepped(back, levels[self._size], self._size, elastic=False)
        score = correlation * (levels[self._size][0].numel() / BINS_A_SAMPLE) ** 0.5
        for size, own in levels.items():
            if size != self._size or len(levels) == 1:
                back, _ = self._stepped(back, own, size, elastic=False)
            for _ in range(ELASTIC_STEPS * elastic):
                back, _ = self._stepped(back, own, size, elastic=True)
        return back.inverse(shape), score

    def _stepped(self, back: Motion, own: Tensor, size: int, elastic: bool) -> tuple[Motion, Tensor]:
        """Take one Newton step for the rigid part or for the field. Also return the correlation before it."""
        moved, inside = read_through(self._textures[size], back, self.shape, size, EDGE)
        terms, correlation = normal_terms(own, moved, inside, size), _correlation(own, moved.mul_(inside))
        share = correlation.clamp(min=LEAST_CORRELATION)
        if elastic:  # the fainter a frame, the less it may bend
            step = elastic_step(terms, nodes(self.shape, elastic), self.shape, size)
            return back._replace(field=back.field + STRIDE * share[:, None, None, None] * step), correlation
        step = rigid_step(terms, back.rigid[:, 2], self.shape, size)
        # Noise shortens that step. Fine grain lengthens it, as far as the frame is clear.
        stride = share.rsqrt() / (1 + (self._steepness[size] - 1) * share.square())
        return back._replace(rigid=back.rigid + stride[:, None] * step), correlation

    def _best_pose(self, moving: Tensor) -> Tensor:
        """Return the rigid motion to a whole bin, by correlation with the template as it is and at its best turn."""
        (height, width), spectra = moving.shape[1:], torch.fft.rfft2(moving)
        turned = coarse_half(spectra)[:, None] * coarse_half(self._spectra[1:])
        best = 1 + torch.fft.irfft2(turned).amax((2, 3)).argmax(1)
        tried = torch.stack([torch.zeros_like(best), best], 1)
        peak = torch.fft.irfft2(spectra[:, None] * self._spectra[tried], (height, width)).flatten(1).argmax(1)
        down, right = (peak // width + height // 2) % height - height // 2, (peak + width // 2) % width - width // 2
        turn = self._turns[best * (peak // (height * width))]
        return torch.stack([down * self._size, right * self._size, turn], 1)


def coarse_half(spectra: Tensor) -> Tensor:
    """Return the spectra of the same textures in bins of twice the size, which are enough to choose by."""
    rows, columns = spectra.shape[-2] // 4, spectra.shape[-1] // 2 + 1
    return torch.cat([spectra[..., :rows, :columns], spectra[..., -rows:, :columns]], -2)


def _correlation(own: Tensor, moved: Tensor) -> Tensor:
    return (own * moved).mean(2).mean(1) / (mean_square(moved).flatten().sqrt() + 1e-6)
