"""Reading a folder of images as one stack."""

import re
from dataclasses import replace
from pathlib import Path

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.sections.names import in_order, orders_by_number
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.limits import decoding
from napari_pamreg.io.opening import EVERY_SCENE, open_file, stacked
from napari_pamreg.io.paths import FORMATS, INSTRUMENTS, format_of, images_in, index_of
from napari_pamreg.io.recordings import recordings
from napari_pamreg.io.request import Request

BRUKER_CHANNEL = re.compile(r"_Cycle\d+.*_Ch(\d+)_\d+\.")  # in the names that Prairie View gives


def open_folder(folder: Path, request: Request) -> Stack:
    """Stack a folder's recordings in natural order. If all its files are one recording, return that."""
    if not (paths := images_in(folder)):
        raise PamregError(f"{folder} holds no images: no TIFF, PNG, JPEG, BMP, NPY, slide or microscope's file.")
    found = recordings(paths)
    if len(found) == 1 and len(found[paths[0]]) > 1:
        return open_file(paths[0], request)
    if not request.layout.axes:
        _check_channels_are_apart(folder, [path for path, files in found.items() if len(files) == 1])
    stack = stacked(folder, {name: part for path in found for name, part in _parts(path, request).items()})
    others = [path.name for path in folder.glob("[!.]*") if FORMATS.get(path.suffix.lower()) in INSTRUMENTS]
    if others and format_of(paths[0]) not in INSTRUMENTS:
        remark = f"Only the images of {folder.name} in common formats were read, not {min(others)} or others like it."
        stack = replace(stack, remarks=(*stack.remarks, remark))
    with decoding(folder):
        return _as_written(stack, folder) or _in_likeliest_order(stack)


def _parts(path: Path, request: Request) -> dict[str, Stack]:
    stack = open_file(path, request)
    if stack.parts and request.layout.variable == EVERY_SCENE:
        return {f"{path.name} {name}": part for name, part in stack.parts.items()}
    if stack.variables or isinstance(stack.data, list):
        raise PamregError(
            f"{path} holds several images. Choose one with the variable option, or give {EVERY_SCENE} as that option."
        )
    return {path.name: stack}


def _check_channels_are_apart(folder: Path, single_files: list[Path]) -> None:
    if len({match[1] for path in single_files if (match := BRUKER_CHANNEL.search(path.name))}) > 1:
        raise PamregError(
            f"{folder} holds several channels from Prairie View, but not the OME metadata that puts them in order. "
            "Put the .companion.ome file back, or give each channel a folder."
        )


def _as_written(stack: Stack, folder: Path) -> Stack | None:
    """Give a folder that we wrote its first axis and its names back, unless its files have changed."""
    index = index_of(folder)
    if index.get("files") != list(stack.parts) or index["axes"][1:] != stack.axes[1:]:
        return None
    written = Stack.from_notes(stack.data, index)
    return replace(written, parts=stack.parts, spacing={**written.spacing, **stack.spacing})


def _in_likeliest_order(stack: Stack) -> Stack:
    """Where the names can be ordered in several ways, let the pixels decide, and say which order was taken."""
    orders = orders_by_number(stack.names)
    if len(orders) == 1 or set(stack.axes[1:]) - set("YXCS"):
        return stack
    from napari_pamreg.core.sections.stack.name_order import (
        likeliest_order,  # loads torch, which most folders do not need
    )

    smallest = [Stack([part.data, *part.levels][-1], part.axes) for part in stack.parts.values()]
    try:
        chosen = likeliest_order(smallest, orders)
    except PamregError:  # these are no sections
        return stack
    stack = in_order(stack, orders[chosen])
    taken = (
        "The pixels favour the order by section number" if chosen else "The pixels do not speak against the usual one"
    )
    listed = f"{stack.names[0]}, {stack.names[1]} and so on to {stack.names[-1]}"
    remark = f"The file names can be ordered in {len(orders)} ways. {taken}, which was taken: {listed}."
    return replace(stack, remarks=(*stack.remarks, remark))
