"""What a layout says of a rig's laser: wavelengths that take turns, and a photodiode that measures each pulse."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_pamreg.core.arrays import Array
from napari_pamreg.core.echoes.sample import sampled
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import Box, LazyArray, slices
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.standard import squeezed

MISFIRE = 0.05  # of the usual reading. Dividing by less would turn noise into the brightest signal.


def as_fired(path: Path, stack: Stack, layout: Layout) -> Stack:
    """Return the stack divided by its photodiode's readings, and with a channel for each wavelength."""
    has_photodiode = layout.photodiode_samples or layout.photodiode_channel is not None
    if not has_photodiode and layout.wavelengths == 1:
        return stack
    if isinstance(stack.data, list) or not set("YXA" if has_photodiode else "YX") <= set(stack.axes):
        raise PamregError(f"Name the axes of {path} with the axes option, such as YXA, to say where its pulses are.")
    stack = replace(stack, levels=(), parts={}, names=())
    if has_photodiode:
        stack = _divided(path, stack, layout)
    return _by_wavelength(path, stack, layout) if layout.wavelengths > 1 else stack


class Divided(LazyArray):
    """A-lines, less their baseline, over the photodiode's reading of their pulse. One that misfired is 0."""

    def __init__(self, source: Array, axes: str, samples: range, channel: int | None) -> None:
        self.source, self.axes, self.samples, self.channel = source, axes, samples, channel
        self.along, self.across = axes.index("A"), axes.find("C")
        # What is left of each axis once the photodiode's part is taken out
        self.kept = [np.arange(size) for size in source.shape]
        cut, part = (self.along, samples) if channel is None else (self.across, [channel])
        self.kept[cut] = np.delete(self.kept[cut], part)
        super().__init__([len(each) for each in self.kept], np.float32)
        traces = sampled(source, axes)
        readings = _reading((traces if channel is None else traces[channel])[..., samples.start : samples.stop], -1)
        self.usual = float(np.median(readings))
        self.baselines = np.median(traces[..., self.kept[self.along]], (1, 2))

    def read(self, box: Box) -> np.ndarray:
        wanted = [kept[part] for kept, part in zip(self.kept, slices(box), strict=True)]
        whole = {self.along, self.across} if self.channel is not None else {self.along}
        key = [slice(None) if axis in whole else part for axis, part in enumerate(slices(box))]
        stored = signal = diode = np.asarray(self.source[tuple(key)])
        if self.channel is not None:
            diode = stored.take([self.channel], self.across)
        reading = _reading(diode.take(self.samples, self.along), self.along) * np.sign(self.usual)
        for axis in whole:
            signal = signal.take(wanted[axis], axis)
        baselines = self.baselines[wanted[self.across]] if self.across >= 0 else self.baselines[:1]
        swings = signal - baselines.reshape([-1 if axis == self.across else 1 for axis in range(self.ndim)])
        has_fired = reading > MISFIRE * abs(self.usual)
        return np.asarray(swings * np.divide(1, reading, np.zeros_like(reading), where=has_fired))


def _reading(samples: np.ndarray, axis: int) -> np.ndarray:
    """One sample is the reading itself. Several hold the photodiode's pulse, upright or not, and give its height."""
    samples = samples.astype(np.float32)
    return samples if samples.shape[axis] == 1 else np.asarray(np.ptp(samples, axis, keepdims=True))


def _divided(path: Path, stack: Stack, layout: Layout) -> Stack:
    sizes, channel = dict(zip(stack.axes, stack.data.shape, strict=True)), layout.photodiode_channel
    ends = [int(end) for end in (layout.photodiode_samples or f"0-{sizes['A'] - 1}").split("-")]
    samples = range(ends[0], ends[-1] + 1)
    if samples.stop > sizes["A"] or (channel is None and len(samples) == sizes["A"]):
        raise PamregError(
            f"The A-lines of {path} have {sizes['A']} samples: too few for the photodiode_samples option."
        )
    if channel is not None and sizes.get("C", 1) <= max(1, channel):
        raise PamregError(f"{path} has {sizes.get('C', 1)} along axis C: too few for the photodiode_channel option.")
    data = Divided(stack.data, stack.axes, samples, channel)
    if not data.usual:
        raise PamregError(f"The photodiode of {path} reads 0 for most pulses. Check where the layout says that it is.")
    return replace(stack, data=data, channels=tuple(name for at, name in enumerate(stack.channels) if at != channel))


class InTurns(LazyArray):
    """An axis along which wavelengths take turns, as a new first axis of wavelengths and a shorter one."""

    def __init__(self, source: Array, axis: int, count: int, turn: int) -> None:
        rounds = source.shape[axis] // (count * turn)
        self.stored = np.arange(rounds * count * turn).reshape(rounds, count, turn).swapaxes(0, 1).reshape(count, -1)
        super().__init__((count, *source.shape[:axis], rounds * turn, *source.shape[axis + 1 :]), source.dtype)
        self.source, self.axis = source, axis

    def read(self, box: Box) -> np.ndarray:
        wavelengths, *key = slices(box)
        wanted = self.stored[wavelengths, key[self.axis]]
        key[self.axis] = slice(wanted.min(), wanted.max() + 1)
        run = np.asarray(self.source[tuple(key)])
        return np.moveaxis(run.take(wanted - wanted.min(), self.axis), self.axis, 0)


def _by_wavelength(path: Path, stack: Stack, layout: Layout) -> Stack:
    """Pulses follow each other along the faster axis of the plane, and lines along the slower."""
    count, turn = layout.wavelengths, 2 if layout.turns == "line-pair" else 1
    letter = (max if layout.turns == "pulse" else min)("YX", key=stack.axes.index)
    axis = stack.axes.index(letter)
    if "C" in stack.axes:
        if stack.data.shape[stack.axes.index("C")] > 1:
            raise PamregError(f"{path} has channels already, so the wavelengths option cannot add any.")
        return _by_wavelength(path, squeezed(stack, stack.axes.replace("C", "")), layout)
    size = stack.data.shape[axis]
    rest = size % (count * turn)
    if size == rest or (rest and layout.turns == "pulse"):
        things = "pulses a line" if layout.turns == "pulse" else "lines"
        raise PamregError(f"{path} has {size} {things}, which {count} wavelengths cannot share evenly.")
    remarks = [f"The last {rest} lines of {path.name} are left out, since not every wavelength had its turn."] * bool(
        rest
    )
    if layout.turns == "line":
        remarks.append(
            f"If {path.name} was scanned both ways, its wavelengths' lines differ in direction. Correct it "
            "with method move and one wavelength, then read that result with the wavelengths option."
        )
    split = replace(stack, data=InTurns(stack.data, axis, count, turn), axes="C" + stack.axes, channels=())
    frames = stack.axes[: min(map(stack.axes.index, set("YXA") & set(stack.axes)))]
    order = [*range(1, len(frames) + 1), 0, *range(len(frames) + 1, len(split.axes))]
    return replace(split.transposed(order), remarks=(*stack.remarks, *remarks))
