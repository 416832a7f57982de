"""Reading frames between their lines as well as between their samples."""

from torch import Tensor

from napari_pamreg.core.lines.resample import kernel


def anywhere(frames: Tensor, line: Tensor, sample: Tensor, shift: Tensor | None = None, order: int = 3) -> Tensor:
    """Read (frame, channel, line, sample) frames at (frame, 1, line, sample) positions.

    With `shift`, sample s of each line is stored at s + shift. The two moves compose, so pixels are read once.
    """
    count, length = frames.shape[-2:]

    def on_line(values: Tensor, row: Tensor, position: Tensor, order: int) -> Tensor:
        start, taps = kernel(position, length, order)
        indices = ((row + (start + step).clamp_(0, length - 1)).expand(*values.shape[:2], -1) for step in taps)
        parts = [values.flatten(2).gather(2, index) * tap for index, tap in zip(indices, taps.values(), strict=True)]
        return sum(parts[1:], parts[0])

    sample = sample.flatten(2)
    first, across = kernel(line.flatten(2), count, order)
    result = frames.new_zeros(*frames.shape[:2], sample.shape[-1])
    for step, share in across.items():
        row = (first + step).clamp_(0, count - 1).mul_(length)
        stored = sample if shift is None else on_line(shift, row, sample, 1) + sample
        result.addcmul_(on_line(frames, row, stored, order), share)
    return result.view(*frames.shape[:2], *line.shape[2:])
