"""Time every other feature on a small and a large input, to see what is slow and what does not scale.

    python benchmarks/features.py

streaming.py does the same for the command line on data larger than memory, and widgets.py for napari.
"""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import nibabel
import nptdms
import numpy as np
from PIL import Image
from scipy.io import savemat
from timing import duration, heading, row, timed

import napari_pamreg as pr
from napari_pamreg.cli.app import run

Work = Iterator[tuple[str, Callable[[], object]]]
SIZES = [(8, 256), (32, 1024)]  # frames or sections, and their side


def lines(count: int, side: int, folder: Path) -> Work:
    raw = pr.sample_recording(count, side, seed=11)
    fit, box = pr.fit_lines(raw), np.array([(0.2, 0.2), (0.2, 0.6), (0.7, 0.6), (0.7, 0.2)]) * side
    volume = (raw[0, ..., None] * np.sin(np.arange(4 * count, dtype=np.float32))).astype(np.int16)
    yield "correct_lines", partial(pr.correct_lines, raw)
    yield "the same, rigid motion", partial(pr.correct_lines, raw, motion="rigid")
    yield "the same, elastic motion", partial(pr.correct_lines, raw, motion="elastic")
    yield "a volume, four samples deep for each frame", partial(pr.correct_lines, volume, axes="YXA")
    yield "a line fit on another channel", partial(fit.apply, raw // 2)
    yield "a line fit on labels", partial(fit.apply, (raw > 900).astype(np.int32), labels=True)
    yield "score_lines, before and after", partial(pr.score_lines, raw, fit)
    yield "vci of an ROI in every frame", partial(pr.vci, raw, box)
    for index in range(4):
        pr.write(folder / "batch" / f"{index}.tif", raw[index::4], axes="TYX")
    yield (
        "pamreg batch lines, as four files",
        lambda: run(["batch", "lines", str(folder / "batch"), "-o", tempfile.mkdtemp(dir=folder)]),
    )


def sections(count: int, side: int, folder: Path) -> Work:
    sample = pr.sample_sections(count, side, seed=11, distortion=0.004, thickness=0.5)
    images = sample.sections
    rigid, elastic = (pr.fit_sections(images, model=model) for model in ("rigid", "elastic"))
    yield "fit_sections, RGB", partial(pr.fit_sections, images)
    yield "the same, elastic", partial(pr.fit_sections, images, model="elastic")
    yield "a rigid fit applied", partial(rigid.apply, images)
    yield "an elastic fit applied", partial(elastic.apply, images)
    yield "a rigid fit on labels", partial(rigid.apply, sample.labels, labels=True)
    yield "repair: flip one and match it again", partial(rigid.repair, images, section=2, flip=True)
    yield "score_sections, before and after", partial(pr.score_sections, images, rigid)


def files(count: int, side: int, folder: Path) -> Work:
    raw = pr.sample_recording(count, side, seed=11)
    for ending in (".tif", ".ome.tif", ".ome.zarr", ".npy"):
        yield f"write {ending}", partial(pr.write, folder / f"a{ending}", raw, axes="TYX", overwrite=True)
    savemat(folder / "a.mat", {"a": raw})
    nibabel.save(nibabel.Nifti1Image(raw, np.eye(4)), folder / "a.nii")
    with h5py.File(folder / "a.h5", "w") as file, nptdms.TdmsWriter(folder / "a.tdms") as writer:
        file["a"] = raw
        writer.write_segment([nptdms.ChannelObject("scan", str(k), frame.ravel()) for k, frame in enumerate(raw)])
    raw.tofile(folder / "a.dat")
    (folder / "a PNGs").mkdir()
    for index, frame in enumerate(raw):
        Image.fromarray(frame).save(folder / "a PNGs" / f"{index}.png", compress_level=1)
    for ending in (".tif", ".ome.tif", ".ome.zarr", ".npy", ".mat", ".nii", ".h5", ".tdms", " PNGs"):
        yield f"read {ending.strip()}", partial(pr.read, folder / f"a{ending}", lazy=False)
    yield "read .dat", partial(pr.read, folder / "a.dat", shape=raw.shape, dtype="uint16", lazy=False)


if __name__ == "__main__":
    heading("Other features", "work", *(f"{count} of {side} × {side}" for count, side in SIZES))
    for group in (lines, sections, files):
        times: dict[str, list[str]] = {}
        for size in SIZES:
            with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
                for name, work in group(*size, Path(scratch)):
                    times.setdefault(name, []).append(duration(timed(work, 2, patience=1)[0]))
        for name, cells in times.items():
            row(name, *cells)
