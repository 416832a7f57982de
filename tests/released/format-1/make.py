"""Write the samples in this folder. It runs with release 0.1.0, commit e395e92, and with no other:

    git worktree add ../release e395e92
    PYTHONPATH=../release/src python tests/released/format-1/make.py

The samples stand for files on users' disks, so never write them again to make a test pass.
The inputs are stored too, because the generators change.
"""

import json
import os
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

import napari_pamreg as pr
from napari_pamreg.batch import ledger
from napari_pamreg.batch.engine import run_batch
from napari_pamreg.cli.app import run
from napari_pamreg.core.lines.scanner import sample_recording
from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.sections.phantoms import sample_sections

CHANGED = 1_700_000_000  # seconds since 1970: the time of change of the batch's files, which git does not keep
POINTS = [[40.0, 50.0], [80.5, 90.25], [95.0, 45.0]]


def hollow(path, *prefixes):
    """Keep only the names and shapes of a file's large arrays. The tests fill them in again."""
    with safe_open(path, "np") as file:
        metadata, arrays = file.metadata(), {name: file.get_tensor(name) for name in file.offset_keys()}
    left_out = {name: array.shape for name, array in arrays.items() if name.startswith(prefixes) and array.ndim}
    kept = {name: array for name, array in arrays.items() if name not in left_out}
    save_file(kept, f"{path}.hollow", metadata | {"left_out": json.dumps(left_out)})
    Path(path).unlink()


def lines():
    scan = sample_recording(frames=4, size=96)
    moving = np.stack([scan[t, 2 * t : 2 * t + 64, 2 * t : 2 * t + 56] for t in range(4)])
    moving = np.stack([moving, moving // 2], axis=1).swapaxes(2, 3)  # two channels, and the lines are rows
    mirrored = scan[:3, :, :64].copy()
    mirrored[..., 1::2] = mirrored[:, ::-1, 1::2]
    mirrored[2] = 0  # a frame that fails
    # A high rate takes the weights far enough from the shipped ones that a test can tell them apart.
    pr.train_lines(scan, "sasnet.safetensors", steps=12, learning_rate=0.02)
    pr.train_lines(scan, "paper.safetensors", method="paper", width=4, steps=60, learning_rate=0.002)
    Path("sasnet.safetensors.checkpoint").unlink()
    hollow("paper.safetensors.checkpoint", "network.", "adam.")
    cases = {
        "plain": (scan[:2], {}),
        "mirrored": (mirrored, {"method": "geometry", "mirrored": "yes"}),
        "rigid": (moving, {"axes": "TCYX", "method": "geometry", "motion": "rigid"}),
        "elastic": (moving[:, 0], {"motion": "elastic"}),
        "sasnet": (scan[:1], {"weights": "sasnet.safetensors"}),
        "paper": (scan[:1], {"method": "paper", "weights": "paper.safetensors"}),
    }
    for name, (image, options) in cases.items():
        fit = pr.fit_lines(image, **options)
        fit.save(f"lines-{name}.pamreg")
        names = ["lines", "mirrored", "confidence", "failed", "aligned", "gain", "valid", "motion_trace"]
        found = {name: getattr(fit, name) for name in names} | {"lag": fit.lag.astype(np.float16)}
        np.savez_compressed(f"lines-{name}.npz", input=image, output=fit.apply(image), **found)
        if "weights" in options:
            hollow(f"lines-{name}.pamreg", "network.")


def sections():
    images = sample_sections(5, 128, degrees=12, distortion=0.012, face_down=(3,), seed=3).sections[..., 1]
    np.savez_compressed("sections.npz", input=images)
    rigid = pr.fit_sections(images, features="sift", reference=2)
    corners = np.array(POINTS)
    rigid = rigid.repair(exclude=[4]).repair(section=0, points=(corners, rigid.map_points(0, corners) + 6), neighbour=2)
    elastic = pr.fit_sections(images, model="elastic", reference=2, neighbours=1)
    for name, fit in {"rigid": rigid, "elastic": elastic}.items():
        fit.save(f"sections-{name}.pamreg")
        names = ["matrices", "quality", "status", "failed", "flipped"]
        matches = fit.matches(1, 2)
        np.savez_compressed(
            f"sections-{name}.npz",
            output=fit.apply(images)[:, ::2, ::2],
            origin=fit.origin(),
            points=POINTS,
            mapped=[fit.map_points(index, POINTS) for index in range(len(images))],
            matrices_on_section_1=fit.repair(reference=1).matrices,
            **{f"matches_{name}": getattr(matches, name) for name in ("fixed", "moving", "inliers")},
            **{name: getattr(fit, name) for name in names},
        )
    pr.train_sections(images, "resnet.safetensors", samples=1, epochs=1)
    hollow("resnet.safetensors", "")


def layout():
    flags = "--shape -1,6,8 --dtype int16 --byte-order big --header-bytes 16 --axes YXA --y-step 5 --x-step 2.5"
    assert run(f"layout -o rig.json {flags}".split()) == 0
    Path("rig.dat").write_bytes(b"sixteen bytes..." + np.arange(-120, 120, dtype=">i2").tobytes())


def batch():
    root = Path("batch").resolve()
    for seed, day in enumerate(["monday", "tuesday"]):
        pr.write(root / "recordings" / day / "scan.tif", sample_recording(2, 48, seed), axes="TYX")
        os.utime(root / "recordings" / day / "scan.tif", (CHANGED, CHANGED))
    run_batch([root / "recordings"], root / "corrected", LineSettings(method="geometry"))
    for output, entry in ledger.entries(root / "corrected").items():
        os.utime(output, (CHANGED, CHANGED))
        ledger.record(entry.row, entry.made_from)
    for path in root.rglob("*"):  # the release wrote absolute paths, which the tests put back
        if path.suffix in (".json", ".csv", ".html"):
            path.write_bytes(path.read_bytes().replace(bytes(root) + b"/", b""))


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    lines()
    sections()
    layout()
    batch()
