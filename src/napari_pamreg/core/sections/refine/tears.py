"""Finding the pieces of a section, by matching it to a neighbour part by part.

A piece needs two kinds of evidence. Something must show that it is loose: bare glass around it, or a crack or
a fold. And it must match the neighbour in a place of its own, clearly better than where the main piece puts it.
"""

import cv2
import numpy as np
from scipy import ndimage

from napari_pamreg.core.sections.match.working import WorkingImage
from napari_pamreg.core.sections.pieces import LARGE_PART, MAX_PIECES, NO_PIECE, Pieces
from napari_pamreg.core.sections.refine.jigsaw import fitted_edge_to_edge
from napari_pamreg.core.sections.refine.parts import RIM, SURE, Pair, Placed
from napari_pamreg.core.sections.refine.seams import is_flat, parts_of
from napari_pamreg.core.sections.settings import Model
from napari_pamreg.core.sections.transforms import estimate_robustly, is_mirrored, move, resizing, swap_xy

LEAST_MOVE = 0.01  # of the tissue's side; a part that lies nearer to its place stays with the main piece
LEAST_TEAR = 0.03  # likewise, for one that touches another, and so may be joined to it
GAIN = 0.8  # in evidence, over the place that the main piece gives
RESCALED = 0.03  # a pose that scales by more may be a compromise between two pieces
SLACK = 2  # times the scatter of their matches: how far from its place matching may leave a piece
UNMATCHED = 1 / 3  # of the evidence that a part would have if it matched as well as the main piece


def find_pieces(
    section: WorkingImage, neighbour: WorkingImage, pose: np.ndarray | None, model: Model, cut: bool = True
) -> Pieces | None:
    """Return the section's pieces in working pixels, or None if it is whole.

    `pose` is its matrix onto the neighbour, if one is known. It need be right for one piece only, and roughly.
    Without `cut`, it is searched only if a large part of it lies loose.
    """
    pair = Pair(section, neighbour)
    parts = parts_of(pair.tissue)
    if not cut and sum(part.sum() for part in parts[1:]) < LARGE_PART * pair.tissue.sum():
        return None
    if pose is None:
        found = (one for part in parts[:2] for one in pair.candidates(part, np.eye(3)) if one.is_sure)
        if not (first := next(found, None)):
            return None
        pose = first.found.matrix
    parts = sorted((side for part in parts for side in pair.sides_of(part, pose)), key=np.sum, reverse=True)
    matrices, tissue = [np.eye(3)], np.where(np.any(parts, 0), 0, NO_PIECE).astype(np.int8)
    if len(parts) > 1 and (main := _main_piece(pair, parts[0], pose)):
        puzzle = _Puzzle(pair, main, tissue, model)
        for part in parts[1:MAX_PIECES]:
            puzzle.add(part)
        matrices = puzzle.matrices
    astray = pair.astray.sum() / max(pair.tissue.sum(), 1)
    if len(matrices) == 1 and astray < LARGE_PART:
        return None
    return Pieces(np.array(matrices), tissue, np.full(2, 1 / pair.step), float(astray))


def _main_piece(pair: Pair, part: np.ndarray, pose: np.ndarray) -> Placed | None:
    if (linked := pair.matched(part, pose)) and linked.is_sure and linked.evidence > SURE + GAIN:
        return linked
    scale = np.sqrt(abs(np.linalg.det(pose[:2, :2])))
    guesses = [pose @ resizing(1 / scale), pose] if abs(scale - 1) > RESCALED else [pose]
    found = (one for guess in guesses for one in pair.candidates(part, guess) if one.is_sure)
    return next(found, linked if linked and linked.is_sure else None)


class _Puzzle:
    """The mended section, as its parts are laid beside the main piece one by one, and numbered in `tissue`."""

    def __init__(self, pair: Pair, main: Placed, tissue: np.ndarray, model: Model) -> None:
        self.pair, self.main, self.laid = pair, main, main.part.copy()
        self.matrices, self.tissue = [np.eye(3)], tissue
        self.mirrored, found = bool(is_mirrored(main.found.matrix)), main.found
        self.back, _, self.scatter = estimate_robustly(model, found.moving, found.fixed, found.weights, self.mirrored)
        pair.occupy(main)

    def add(self, part: np.ndarray) -> None:
        staying = self.pair.matched(part, self.main.found.matrix)
        for placed in [staying] if staying and staying.is_sure else self.pair.candidates(part, self.main.found.matrix):
            matrix, edges_fit = self._floated_back(placed)
            if (placed.is_sure or edges_fit) and self._beats(placed, staying):
                return self._lay(placed, matrix)
        # A part that was found nowhere is astray if it has so much detail that it would match where it lies.
        # Its edge is no detail: a margin of another white has only that.
        detail = ~is_flat(self.pair.picture) & ndimage.binary_erosion(self.pair.tissue, iterations=RIM)
        expected = self.main.evidence * np.sqrt(detail[part].sum() / (detail[self.main.part].sum() + 1))
        if expected >= SURE and (not staying or staying.evidence < UNMATCHED * expected):
            self.pair.astray |= part

    def _beats(self, placed: Placed, staying: Placed | None) -> bool:
        if not staying or self.pair.distance(placed.part, placed.found.matrix, staying.found.matrix) < LEAST_MOVE:
            return True
        return placed.evidence > staying.evidence + GAIN

    def _floated_back(self, placed: Placed) -> tuple[np.ndarray, bool]:
        """Return the turn and shift that take a part back beside the main piece, and whether their edges then fit."""
        found, step = placed.found, self.pair.step
        flipped = bool(is_mirrored(found.matrix)) != self.mirrored
        matrix, _, scatter = estimate_robustly(
            "rigid", found.fixed, move(self.back, found.moving), found.weights, flipped
        )
        reach = 1 + SLACK * (scatter + self.scatter) / step
        closed = fitted_edge_to_edge(placed.part, self.laid, self.pair.on_masks(matrix), reach)
        return (matrix, False) if closed is None else (resizing(step) @ closed @ resizing(1 / step), True)

    def _lay(self, placed: Placed, matrix: np.ndarray) -> None:
        self.pair.occupy(placed)
        touches = (ndimage.binary_dilation(placed.part) & ~placed.part & (self.tissue != NO_PIECE)).any()
        if self.pair.distance(placed.part, matrix, np.eye(3)) < (LEAST_TEAR if touches else LEAST_MOVE):
            self.laid |= placed.part
            return
        self.tissue[placed.part] = len(self.matrices)
        self.matrices.append(matrix)
        moved = swap_xy(self.pair.on_masks(matrix))[:2]
        self.laid |= cv2.warpAffine(placed.part.view(np.uint8), moved, self.laid.shape[::-1]) > 0
