"""Generated stand-ins for each kind of real image. They are easier than real tissue, but their truth is exact."""

from pathlib import Path

import numpy as np
from PIL import Image

import napari_pamreg as pr

from .moves import grid, matrix_between

STAINS = {  # how much of the red, green and blue density of H&E each of the stain's colours takes
    "HE": np.eye(3),
    "brown": [[0.5, 0, 0], [0.9, 0, 0], [1.3, 0, 0]],
    "blue": [[0, 0.8, 0], [0, 0.5, 0], [0, 0.2, 0]],
    "pale": [[0.3, 0.1, 0], [0.3, 0.1, 0], [0.1, 0, 0.1]],
}
LANDMARKS = 80


def histology(folder: Path) -> None:
    for seed in range(2):
        sample = pr.sample_sections(len(STAINS), 768, seed=seed, degrees=10, strain=0.03, distortion=0.004)
        tissue = np.argwhere(sample.labels[0] > 0)
        landmarks = np.random.default_rng(seed).choice(tissue, LANDMARKS, replace=False)
        for index, (name, mixing) in enumerate(STAINS.items()):
            density = -np.log(sample.sections[index].clip(1) / 255)
            path = folder / f"block-{seed}" / f"{name}.png"
            _save(path, 255 * np.exp(-density @ np.transpose(mixing)))
            np.savetxt(path.with_suffix(".csv"), sample.map_points(0, landmarks, index), delimiter=",", header="y,x")


def array_tomography(folder: Path) -> None:
    for seed in range(2):
        sample = pr.sample_sections(3, 1024, seed=seed, contrast="fluorescence", degrees=3, shift=0.1, strain=0.01)
        field, rows = folder / f"field-{seed}", ["file,yy,yx,y0,xy,xx,x0"]
        for index, (nuclei, *_) in enumerate(sample.sections):
            _save(field / f"{index}.png", nuclei / 16)
            matrix = matrix_between(grid(nuclei), sample.map_points(index, grid(nuclei), 0))
            rows.append(",".join(map(str, [f"{index}.png", *matrix[:2].ravel()])))
        (field / "reference.csv").write_text("\n".join(rows), "utf-8")


def em(folder: Path) -> None:
    sections = pr.sample_sections(20, 1024, seed=2, degrees=1, shift=0.005, distortion=0.001).sections
    _save_series(folder, sections[:, 256:-256, 256:-256, 1])


def nissl(folder: Path) -> None:
    _save_series(folder, pr.sample_sections(54, 256, seed=3, degrees=8, slant=0).sections)


def far_apart(folder: Path) -> None:
    _save_series(folder, pr.sample_sections(20, 384, seed=4, degrees=3, thickness=8, slant=0).sections)


def _save_series(folder: Path, sections: np.ndarray) -> None:
    for index, section in enumerate(sections):
        _save(folder / f"{index}.png", section)


def _save(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image.astype(np.uint8)).save(path, compress_level=1)


WRITERS = {
    "histology": histology,
    "array-tomography": array_tomography,
    "em": em,
    "nissl": nissl,
    "far-apart": far_apart,
}
