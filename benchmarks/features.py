"""Time every other feature on a small and a large input, to see what is slow and what does not scale.

    python benchmarks/features.py [GROUP ...]

commands.py does the same through the command line, with the peak memory, and widgets.py in napari.
"""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import nibabel
import nptdms
import numpy as np
from PIL import Image
from scipy.io import savemat
from timing import chosen, duration, heading, row, timed

import napari_pamreg as pr

Work = Iterator[tuple[str, Callable[[], object]]]
SIZES = [(8, 256), (32, 1024)]  # frames or sections, and their side
TRIANGLE = np.array([(0, 0), (0, 9), (9, 0)])


def lines(count: int, side: int, folder: Path) -> Work:
    raw = pr.sample_recording(count, side, seed=11)
    fit, box = pr.fit_lines(raw), np.array([(0.2, 0.2), (0.2, 0.6), (0.7, 0.6), (0.7, 0.2)]) * side
    rois, live = {str(k): box / 2 + k * side / 40 for k in range(20)}, pr.LiveLines()
    yield "correct_lines", partial(pr.correct_lines, raw)
    yield "the same, rigid motion", partial(pr.correct_lines, raw, motion="rigid")
    yield "the same, elastic motion", partial(pr.correct_lines, raw, motion="elastic")
    yield "LiveLines, frame by frame", lambda: [*map(live, raw)]
    yield "a line fit on another channel", partial(fit.apply, raw // 2)
    yield "a line fit on labels", partial(fit.apply, (raw > 900).astype(np.int32), labels=True)
    yield "score_lines, before and after", partial(pr.score_lines, raw, fit)
    yield "score_lines, 20 ROIs", partial(pr.score_lines, raw, rois=rois)
    yield "vci of an ROI in every frame", partial(pr.vci, raw, box)
    yield "vci_map of every frame", partial(pr.vci_map, raw, relative=True)
    for index in range(4):
        pr.write(folder / "batch" / f"{index}.tif", raw[index::4], axes="TYX")
    yield "run_batch, as four files", lambda: pr.run_batch(folder / "batch", tempfile.mkdtemp(dir=folder), fit.settings)
    (again := partial(pr.run_batch, folder / "batch", folder / "out", fit.settings))()
    yield "the same, with nothing left to do", again


def volumes(count: int, side: int, folder: Path) -> Work:
    volume = pr.sample_volume(side // 2)
    fit, pictures = pr.fit_lines(volume), pr.project(volume)
    pr.write(source := folder / "volume.ome.tif", volume)
    yield "correct_lines, on A-lines of half the side", partial(pr.correct_lines, volume)
    yield "project, corrected", partial(pr.project, volume, correct=True)
    yield "write_pictures, with the figure", partial(pr.write_pictures, folder / "a.ome.tif", pictures, overwrite=True)
    yield "score_lines of the volume", partial(pr.score_lines, volume, fit)
    yield (
        "run_batch, its pictures only",
        lambda: pr.run_batch(source, tempfile.mkdtemp(dir=folder), fit.settings, pictures_only=True),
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
    pr.write(source := folder / "series.tif", images, axes="ZYXS")
    yield "run_batch, one series", lambda: pr.run_batch(source, tempfile.mkdtemp(dir=folder), rigid.settings)
    volume = partial(pr.build_volume, rigid.apply(images), rigid, even=True, tissue_only=True)
    yield "build_volume, evened, tissue only", lambda: np.asarray(volume().data)
    slides = [np.hstack(images[start : start + 4]) for start in range(0, count, 4)]
    yield "split_slides, four on each", lambda: [*map(np.asarray, pr.split_slides(slides))]
    points = np.random.default_rng(0).uniform(0, side, (1000 * count, 2))
    transfer = partial(elastic.transfer, source=0, target=1)
    yield "transfer, elastic: 1,000 points for each section", partial(transfer, points)
    yield "the same as triangles", partial(transfer, [point + TRIANGLE for point in points[::3]])
    yield "the same, an image", partial(transfer, images[0])
    yield "merge, elastic", lambda: np.asarray(elastic.merge(images).data)
    for form in ("itk", "bigwarp"):
        yield f"export, elastic, {form}", lambda form=form: elastic.export(tempfile.mkdtemp(dir=folder), format=form)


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
    groups = chosen(__doc__, lines, volumes, sections, files)
    warnings.filterwarnings("ignore", "BigWarp")
    heading("Other features", "work", *(f"{count} of {side} × {side}" for count, side in SIZES))
    for group in groups:
        times: dict[str, list[str]] = {}
        for size in SIZES:
            with tempfile.TemporaryDirectory() as scratch:
                for name, work in group(*size, Path(scratch)):
                    times.setdefault(name, []).append(duration(timed(work, 2, patience=1)[0]))
        for name, cells in times.items():
            row(name, *cells)
