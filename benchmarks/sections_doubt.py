"""Count how often a wrong pose is called placed, and a right one is flagged, over many spoilt series.

    python benchmarks/sections_doubt.py [--series N] [--seed N] [--only MISHAP ...]

Each series is five generated sections of a random contrast, spacing and distortion, with one mishap. A pose is
right if it lays the section within 3% of its side of where it belongs on its neighbour towards the reference, so
that one mistake counts once. A blank or foreign section has no right pose.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

import napari_pamreg as pr

COUNT, SIDE = 5, 192
LIMIT = 0.03 * SIDE
THICKNESSES = (1, 1, 2, 4, 8)  # from 4 on, neighbours share little but their shape
CENTRE = np.full(2, (SIDE - 1) / 2)

Rng = np.random.Generator
Move = Callable[[np.ndarray], np.ndarray]


@dataclass
class Cut:
    """A grey section, and the truth about it."""

    image: np.ndarray
    block: int  # sections of different blocks have no right pose on each other
    to_block: Move
    from_block: Move
    tissue: np.ndarray  # (N, 2) points in the block

    @property
    def glass(self) -> float:
        return float(np.median(self.image[[0, -1]]))

    def moved(self, matrix: np.ndarray) -> "Cut":
        """Lay it down again by a 2 × 3 matrix on (x, y)."""
        image = cv2.warpAffine(self.image, matrix, (SIDE, SIDE), flags=cv2.INTER_CUBIC, borderValue=(self.glass,))
        linear, shift = matrix[::-1, 1::-1], matrix[::-1, 2]
        return Cut(
            image,
            self.block,
            lambda yx: self.to_block((yx - shift) @ np.linalg.inv(linear).T),
            lambda yx: self.from_block(yx) @ linear.T + shift,
            self.tissue,
        )


def cut_series(rng: Rng, contrast: str, count: int = COUNT) -> list[Cut]:
    block = int(rng.integers(2**31))
    thickness, distortion = rng.choice(THICKNESSES), rng.choice([0, 0.004])
    sample = pr.sample_sections(
        count, SIDE, seed=block, contrast=contrast, thickness=thickness, slant=0, distortion=distortion
    )
    cuts = []
    for image, labels, warp in zip(sample.sections, sample.labels, sample.warps, strict=True):
        grey = image if image.ndim == 2 else image.mean(sample.axes.index("C" if "C" in sample.axes else "S") - 1)
        tissue = warp.to_reference(np.argwhere(labels > 0)[::50].astype(float))
        cuts.append(Cut(np.float32(grey / grey.max()), block, warp.to_reference, warp.to_section, tissue))
    return cuts


# Mishaps. Each spoils a series in place: section `k`, or all of it. `others` are sections of another block.


def nothing(cuts: list[Cut], k: int, others: list[Cut], rng: Rng) -> None:
    pass


def spun(cuts: list[Cut], k: int, others: list[Cut], rng: Rng) -> None:
    cuts[k] = cuts[k].moved(cv2.getRotationMatrix2D(CENTRE, rng.uniform(40, 320), 1))


def face_down(cuts: list[Cut], k: int, others: list[Cut], rng: Rng) -> None:
    cuts[k] = cuts[k].moved(np.array([[-1.0, 0, SIDE - 1], [0, 1, 0]]))


def blank(cuts: list[Cut], k: int, others: list[Cut], rng: Rng) -> None:
    cuts[k] = others[0]
    cuts[k].image[:] = rng.normal(cuts[k].glass, 0.01, (SIDE, SIDE))


def foreign(cuts: list[Cut], k: int, others: list[Cut], rng: Rng) -> None:
    cuts[k] = others[0]


def broken(cuts: list[Cut], k: int, others: list[Cut], rng: Rng) -> None:
    cuts[-2:] = others


def half_lost(cuts: list[Cut], k: int, others: list[Cut], rng: Rng) -> None:
    cuts[k].image[_beyond_a_line(rng, rng.uniform(0, 0.2))] = cuts[k].glass


def folded(cuts: list[Cut], k: int, others: list[Cut], rng: Rng) -> None:
    image, glass, row = cuts[k].image, cuts[k].glass, rng.integers(50, 80)
    image[row : 2 * row] += image[row - 1 :: -1] - glass
    image[:row] = glass


def out_of_focus(cuts: list[Cut], k: int, others: list[Cut], rng: Rng) -> None:
    cuts[k].image = cv2.GaussianBlur(cuts[k].image, (0, 0), rng.uniform(2, 5))


def noisy(cuts: list[Cut], k: int, others: list[Cut], rng: Rng) -> None:
    cuts[k].image += rng.normal(0, rng.uniform(0.05, 0.3), (SIDE, SIDE))


def pen_rings(cuts: list[Cut], k: int, others: list[Cut], rng: Rng) -> None:
    for cut in cuts:
        ring = tuple(CENTRE + rng.uniform(-4, 4, 2)), tuple(SIDE * rng.uniform(0.9, 0.96, 2)), 0
        cv2.ellipse(cut.image, ring, (1.0 - round(cut.glass),), 3)


def dusty(cuts: list[Cut], k: int, others: list[Cut], rng: Rng) -> None:
    for centre in rng.integers(SIDE, size=(60, 2)).tolist():
        for cut in cuts:
            cv2.circle(cut.image, centre, 2, (1.0 - round(cut.glass),), -1)


def cored(cuts: list[Cut], k: int, others: list[Cut], rng: Rng) -> None:
    """A round core is punched out of the block."""
    for cut in cuts:
        places = cut.to_block(np.indices((SIDE, SIDE), float).reshape(2, -1).T)
        cut.image[np.linalg.norm(places - CENTRE, axis=1).reshape(SIDE, SIDE) > 0.28 * SIDE] = cut.glass
        cut.tissue = cut.tissue[np.linalg.norm(cut.tissue - CENTRE, axis=1) < 0.28 * SIDE]


def foreign_core(cuts: list[Cut], k: int, others: list[Cut], rng: Rng) -> None:
    foreign(cuts, k, others, rng)
    cored(cuts, k, others, rng)


def _beyond_a_line(rng: Rng, distance: float) -> np.ndarray:
    angle, (y, x) = rng.uniform(0, 2 * np.pi), np.indices((SIDE, SIDE)) / SIDE - 0.5
    return y * np.sin(angle) + x * np.cos(angle) > distance


MISHAPS = {
    mishap.__name__: mishap
    for mishap in (
        nothing,
        spun,
        face_down,
        blank,
        foreign,
        broken,
        half_lost,
        folded,
        out_of_focus,
        noisy,
        pen_rings,
        dusty,
        cored,
        foreign_core,
    )
}


def outcomes(cuts: list[Cut], fit: pr.SectionFit) -> Iterator[tuple[bool, bool]]:
    """Yield whether each section but the reference lies right, and whether it is flagged."""
    flagged = {*fit.failed, *fit.doubtful}

    def lies_on(index: int, other: int) -> bool:
        own, partner = (fit.map_points(k, cuts[k].from_block(cuts[index].tissue)) for k in (index, other))
        return cuts[index].block == cuts[other].block and np.median(np.linalg.norm(own - partner, axis=1)) < LIMIT

    for index in set(range(len(cuts))) - {fit.reference}:
        step = np.sign(fit.reference - index)
        towards = [k for k in range(index + step, fit.reference + step, step) if k not in fit.failed]
        # A flagged neighbour may itself be the one that is wrong.
        partners = towards[0], next(k for k in towards if k not in flagged)
        yield index not in fit.failed and any(lies_on(index, other) for other in partners), index in flagged


def spoilt_series(name: str, rng: Rng) -> list[Cut]:
    contrast = str(rng.choice(["histology", "fluorescence", "mri"]))
    cuts = cut_series(rng, contrast)
    MISHAPS[name](cuts, int(rng.integers(COUNT)), cut_series(rng, contrast, 2), rng)
    return cuts


def report(name: str, counts: Counter[tuple[bool, bool]]) -> None:
    missed, wrong = counts[False, False], counts[False, False] + counts[False, True]
    alarms, right = counts[True, True], counts[True, False] + counts[True, True]
    print(
        f"{name:14} wrong and placed {missed:3} of {wrong:4} ({missed / max(wrong, 1):5.1%})"
        f"   right and flagged {alarms:3} of {right:4} ({alarms / max(right, 1):5.1%})",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--series", type=int, default=22, help="for each mishap")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=MISHAPS, default=list(MISHAPS))
    args, total = parser.parse_args(), Counter[tuple[bool, bool]]()
    for name in args.only:
        counts = Counter[tuple[bool, bool]]()
        for number in range(args.series):
            cuts = spoilt_series(name, np.random.default_rng([args.seed, list(MISHAPS).index(name), number]))
            counts.update(outcomes(cuts, pr.fit_sections([cut.image for cut in cuts])))
        report(name, counts)
        total += counts
    report("all", total)


if __name__ == "__main__":
    main()
