"""ScanImage's settings, under the names that its versions from 3 on have given them."""

import math
import re
from typing import Any, NamedTuple

from tifffile import matlabstr2py

NAMES = {
    "channels": ["hChannels.channelSave", "SI5.channelsSave", "SI4.channelsSave"],
    "slices": [
        "hStackManager.actualNumSlices",
        "hStackManager.numSlices",
        "SI5.stackNumSlices",
        "SI4.stackNumSlices",
        "acq.numberOfZSlices",
    ],
    "frames a slice": ["hStackManager.framesPerSlice", "SI5.acqNumFrames", "SI4.acqNumFrames", "acq.numberOfFrames"],
    "averaged": [
        "hScan2D.logAverageFactor",
        "SI5.acqNumAveragedFrames",
        "SI4.acqNumAveragedFrames",
        "acq.numAvgFramesSave",
    ],
    "fast": ["hFastZ.enable", "SI5.fastZEnable", "SI4.fastZEnable"],
    "frames a volume": ["hStackManager.numFramesPerVolumeWithFlyback", "hFastZ.numFramesPerVolume"],
    "has flyback": ["hFastZ.discardFlybackFrames", "SI5.fastZDiscardFlybackFrames", "SI4.fastZDiscardFlybackFrames"],
    "flyback": ["hFastZ.numDiscardFlybackFrames", "SI5.fastZNumDiscardFrames", "SI4.fastZNumDiscardFrames"],
    "z step": ["hStackManager.actualStackZStepSize", "hStackManager.stackZStepSize", "acq.zStepSize"],
    "frame rate": ["hRoiManager.scanFrameRate", "acq.frameRate"],
    "frame number": ["frameNumberAcquisition", "frameNumbers"],
}
MOST_CHANNELS = 4  # in version 3, which has a setting for each


class Volume(NamedTuple):
    """The frames that repeat: `repeats` of each slice in turn, then flyback up to `period` frames in all."""

    slices: int = 1
    repeats: int = 1
    period: int = 1
    is_fast: bool = False


class Header:
    """The settings of an acquisition, and those of the frame on one page."""

    def __init__(self, page: Any) -> None:
        self.texts = dict(re.findall(r"((?:\w+\.)?\w+) ?= ?([^\r\n]*)", f"{page.software}\n{page.description}"))

    def get(self, name: str) -> Any:
        """Return a setting, by one of our `NAMES` or by the last two parts of ScanImage's own."""
        return next((matlabstr2py(self.texts[key]) for key in NAMES.get(name, [name]) if key in self.texts), None)

    def number(self, name: str) -> float:
        """Return a setting that is one finite number, or else 0."""
        value = self.get(name)
        return value if isinstance(value, int | float) and math.isfinite(value) else 0

    def channels(self) -> list[str]:
        saved = re.findall(r"\d+", str(self.get("channels")))
        return saved or [str(n) for n in range(1, MOST_CHANNELS + 1) if self.get(f"acq.savingChannel{n}")] or ["1"]

    def averaged(self) -> int:
        """Return how many scanned frames make one that is saved."""
        return int(self.number("averaged")) or 1

    def volume(self) -> Volume:
        slices = int(self.number("slices")) or 1
        if self.get("hStackManager.enable") in (False, 0):
            return Volume()
        mode = self.get("hStackManager.stackMode")
        if mode == "fast" or (not mode and self.get("fast") and not self.get("hStackManager.slowStackWithFastZ")):
            repeats = int(self.number("hStackManager.numFramesPerVolume")) // slices or 1
            flyback = self.number("flyback") if self.get("has flyback") else 0
            period = int(max(self.number("frames a volume") or slices + flyback, slices * repeats))
            shared = math.gcd(self.averaged(), repeats, period)
            return Volume(slices, repeats // shared, period // shared, is_fast=True)
        repeats = int(self.number("frames a slice")) // self.averaged()
        return Volume(slices, repeats, slices * repeats) if slices > 1 and repeats else Volume()
