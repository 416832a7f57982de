"""Time the product beside its peers, from a host array to a host array, with the accuracy of each.

    pip install -e ".[bench]"
    python benchmarks/speed.py [PART ...] [--device cuda] [--no-bfloat16] [--data FOLDER]

The images are generated. With --data, the stained pairs are real ones, as for sections_accuracy.py.
"""

import argparse
import os
from pathlib import Path

import torch
from speeds import alines, command_line, lines, motion, sections, slides

from napari_pamreg.core.device import AUTO_VARIABLE, fast_dtype, pick_device

PARTS = {
    "lines": lines.lines,
    "motion": motion.motion,
    "a-lines": alines.a_lines,
    "stains": sections.stains,
    "series": sections.series,
    "far-apart": sections.far_apart,
    "foreign": sections.foreign,
    "slides": slides.slides,
    "command-line": command_line.command_line,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--data", type=Path, help="a folder of real images")
    parser.add_argument("--device", default=pick_device().type)
    parser.add_argument("--no-bfloat16", action="store_true", help="Run as on a CPU that lacks it.")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    if arguments.no_bfloat16:
        torch.cpu.get_capabilities = dict
    os.environ[AUTO_VARIABLE] = arguments.device  # for the calls that take no device
    processor = pick_device(arguments.device)
    name = torch.cuda.get_device_name(processor) if processor.type == "cuda" else arguments.device
    print(f"{name}, {os.cpu_count()} cores, networks in {fast_dtype(processor)}, torch {torch.__version__}")
    for part in arguments.parts or PARTS:
        PARTS[part](arguments.device, arguments.data)
