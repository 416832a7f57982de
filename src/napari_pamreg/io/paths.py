"""Which format a name means, the order of a folder's files, and which outputs are safe to write."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from natsort import natsort_key

from napari_pamreg.core.errors import PamregError

BIOIO_PLUGINS = {
    **dict.fromkeys([".dv", ".r3d"], "bioio-dv"),
    **dict.fromkeys([".oir", ".oib", ".oif", ".vsi", ".lsm", ".zvi", ".ims", ".dm3", ".dm4"], "bioio-bioformats"),
}
"""Endings that are listed as images although only a plugin reads them, with that plugin."""

FORMATS = {
    **dict.fromkeys([".ome.tif", ".ome.tiff", ".ome.btf", ".tif", ".tiff", ".btf"], "tiff"),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".bmp"], "picture"),
    **dict.fromkeys([".ome.zarr", ".zarr"], "ome_zarr"),
    **dict.fromkeys([".nii", ".nii.gz"], "nifti"),
    **dict.fromkeys([".h5", ".hdf5"], "hdf5"),
    **dict.fromkeys([".dat", ".bin", ".raw"], "raw"),
    ".npy": "npy",
    ".mat": "matlab",
    ".tdms": "tdms",
    **dict.fromkeys([".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide"], "slide"),
    **dict.fromkeys([".mrc", ".mrcs", ".map", ".st", ".rec", ".ali"], "mrc"),
    ".czi": "czi",
    ".nd2": "nd2",
    ".lif": "lif",
    **dict.fromkeys(BIOIO_PLUGINS, "bioio"),
}
"""The module of `io.filetypes` that handles each ending."""

INSTRUMENTS = ("slide", "czi", "nd2", "lif", "mrc", "bioio")
"""The formats whose readers are optional."""

WRITTEN = {
    ".ome.tif": "OME-TIFF",
    ".tif": "ImageJ TIFF",
    ".ome.zarr": "OME-Zarr",
    ".nii.gz": "NIfTI, compressed",
    ".nii": "NIfTI",
    ".mat": "MATLAB",
    ".npy": "NumPy",
    "": "Folder with a TIFF for each section",
}
"""What to offer as an output: each ending, with the name of its format."""

Compression = Literal["auto", "none", "lossless", "jpeg"]
INDEX = ".pamreg-folder.json"  # lists the files of a folder that we wrote, and what they do not say themselves
CLUTTER = (".DS_Store", "Thumbs.db")  # what macOS and Windows leave in a folder that was only looked at
ZARR_MARKS = ("zarr.json", ".zgroup", ".zarray")


def ending(path: Path) -> str:
    """Return the known ending of a name in lower case, such as `.ome.tif`, or nothing."""
    return next((suffix for suffix in FORMATS if path.name.lower().endswith(suffix)), "")


def stem(path: Path) -> str:
    return path.name[: len(path.name) - len(ending(path))]


def is_zarr(path: Path) -> bool:
    return path.is_dir() and any((path / mark).is_file() for mark in ZARR_MARKS)


def format_of(path: Path) -> str | None:
    """Return the format of something that exists. A plain folder has none."""
    if path.is_dir():
        return "ome_zarr" if is_zarr(path) else None
    return FORMATS.get(ending(path))


def reader_of(path: Path) -> str | None:
    """As `format_of`, but by content among images: archives do hold TIFFs named .jpg."""
    if (kind := format_of(path)) not in ("tiff", "picture"):
        return kind
    with path.open("rb") as file:
        return "tiff" if file.read(2) in (b"II", b"MM") else "picture"


def natural_key(path: Path) -> tuple[Any, str]:
    """Sort s2 before s10, whatever the case, the ending, or the way that an accent is encoded."""
    return natsort_key(stem(path).casefold()), path.name


def visible(folder: Path) -> list[Path]:
    """List a folder in natural order, without hidden files such as macOS's `._s1.tif`."""
    return sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=natural_key)


def images_in(folder: Path) -> list[Path]:
    """List the files of a folder's stack: its TIFFs and pictures, or else its NPY files, or else its instruments'."""
    formats = {path: format_of(path) for path in visible(folder)}
    groups = (("tiff", "picture"), ("npy",), INSTRUMENTS)
    return next(filter(None, ([path for path in formats if formats[path] in kinds] for kinds in groups)), [])


def index_of(folder: Path) -> dict[str, Any]:
    """Return what we noted in a folder that we wrote. Any other folder gives nothing."""
    with suppress(OSError, ValueError):
        return dict(json.loads((folder / INDEX).read_bytes()))
    return {}


def fit_path(output: Path) -> Path:
    """Return where the fit that made an output is kept."""
    return output.with_name(f"{output.name}.pamreg")


def writer_of(path: Path) -> str:
    if path.name not in ("", "..") and not path.suffix and not path.is_file():
        return "folder"
    if (kind := FORMATS.get(ending(path))) not in map(FORMATS.get, filter(None, WRITTEN)):
        endings = ", ".join(filter(None, WRITTEN))
        raise PamregError(f"{path} cannot be written. End its name in {endings} or, for a folder, in no ending.")
    return str(kind)


def check_output(output: Path, inputs: Iterable[Path] = (), *, overwrite: bool = False) -> None:
    """Refuse an output that would replace or change an input, or replace anything else unasked."""
    target = output.resolve()
    for source in filter(Path.exists, inputs):
        if output.exists() and any(map(output.samefile, [source, *source.resolve().parents])):
            raise PamregError(f"{output} is an input, and is never overwritten. Choose another output.")
        holders = target.parents if is_zarr(source) else [target.parent] if ending(output) else []
        if any(holder.exists() and holder.samefile(source) for holder in holders):
            raise PamregError(f"{output} would become part of the input {source}. Write it somewhere else.")
        if output.exists() and source.is_dir() and any(map(output.samefile, images_in(source))):
            raise PamregError(f"{output} is linked from the input {source}. Choose another output.")
    if output.is_dir() and not output.suffix and not any(output.iterdir()):
        return
    if output.is_dir() and not _is_one_result(output):
        raise PamregError(f"{output} is a folder with other files in it, and is never replaced. Choose another output.")
    if output.exists() and not overwrite:
        raise PamregError(f"{output} exists. Choose another name, or replace it with the overwrite option.")


def _is_one_result(folder: Path) -> bool:
    """Tell whether replacing a folder loses just one image: a Zarr store, or only the sections that we put there."""
    if folder.suffix:
        return FORMATS.get(ending(folder)) == "ome_zarr" and (is_zarr(folder) or fit_path(folder).is_file())
    own = index_of(folder).get("files", [])
    return bool(own) and {path.name for path in folder.iterdir()} <= {*own, INDEX, *CLUTTER}


def check_side_output(output: Path, suffix: str, inputs: Iterable[Path] = (), *, overwrite: bool = False) -> None:
    """As `check_output`, for a table, a layout or weights, which must not take the name of an image."""
    if output.is_dir():
        raise PamregError(f"{output} is a folder. Name a file as the output.")
    check_output(output, inputs, overwrite=overwrite)
    if ending(output):
        raise PamregError(f"{output} has the name of an image, but would not be one. End it in {suffix}.")
