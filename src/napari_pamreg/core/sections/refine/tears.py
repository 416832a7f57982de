"""Finding the pieces of a section, by matching it to a neighbour part by part.

A piece needs two kinds of evidence. Something must show that it is loose: bare glass around it, or a crack or
a fold. And it must match the neighbour in a place of its own, clearly better than where the main piece puts it.
"""

import numpy as np

from napari_pamreg.core.sections.match.blocks import Blocks
from napari_pamreg.core.sections.match.working import WorkingImage
from napari_pamreg.core.sections.pieces import MAX_PIECES, NO_PIECE, Pieces
from napari_pamreg.core.sections.refine.parts import ON_ONE_LEVEL, Pair, Placed
from napari_pamreg.core.sections.refine.seams import parts_of
from napari_pamreg.core.sections.settings import Model
from napari_pamreg.core.sections.transforms import estimate_robustly, is_mirrored, move

LEAST_MOVE = 0.01  # of the tissue's side; a part that lies nearer to its place stays with the main piece
GAIN = 0.8  # in evidence, over the place that the main piece gives
UNMATCHED = 1 / 3  # of the evidence that a part would have if it matched as well as the main piece


def find_pieces(section: WorkingImage, neighbour: WorkingImage, pose: np.ndarray | None, model: Model) -> Pieces | None:
    """Return the section's pieces in working pixels, or None if it is whole.

    `pose` is its matrix onto the neighbour, if one is known. It need be right for one piece only, and roughly.
    """
    pair = Pair(section, neighbour)
    parts = parts_of(pair.tissue)
    if pose is None and parts and (first := pair.placed(parts[0], np.eye(3))):
        pose = first.found.matrix
    if pose is None:
        return None
    parts = sorted((side for part in parts for side in pair.sides_of(part, pose)), key=np.sum, reverse=True)
    if len(parts) < 2 or not (main := pair.placed(parts[0], pose) or _if_sure(pair.matched(parts[0], pose))):
        return None
    pair.occupy(main)

    matrices, tissue, lost = [np.eye(3)], np.where(np.any(parts, 0), 0, NO_PIECE).astype(np.int8), 0
    for part in parts[1:MAX_PIECES]:
        staying = pair.matched(part, main.found.matrix)
        if placed := _if_sure(staying) or _if_better(pair.placed(part, main.found.matrix), staying, pair):
            pair.occupy(placed)
            matrix = _floated(placed.found, main.found, model)
            if pair.distance(part, matrix, np.eye(3)) >= LEAST_MOVE:
                tissue[part] = len(matrices)
                matrices.append(matrix)
        elif _is_lost(part, staying, main):
            lost += int(part.sum())
    if len(matrices) == 1 and not lost:
        return None
    return Pieces(np.array(matrices), tissue, np.full(2, 1 / pair.step), lost / int(pair.tissue.sum()))


def _if_sure(placed: Placed | None) -> Placed | None:
    return placed if placed and placed.evidence >= ON_ONE_LEVEL else None


def _if_better(moved: Placed | None, staying: Placed | None, pair: Pair) -> Placed | None:
    if not (moved and staying) or pair.distance(moved.part, moved.found.matrix, staying.found.matrix) < LEAST_MOVE:
        return moved
    return moved if moved.evidence > staying.evidence + GAIN else None


def _is_lost(part: np.ndarray, staying: Placed | None, main: Placed) -> bool:
    """Whether a part that was found nowhere else is large enough that it would match where it lies, if it belonged."""
    expected = main.evidence * np.sqrt(part.sum() / main.part.sum())
    return bool(expected >= ON_ONE_LEVEL and (not staying or staying.evidence < UNMATCHED * expected))


def _floated(piece: Blocks, main: Blocks, model: Model) -> np.ndarray:
    """Return the matrix that takes a piece back beside the main one. Floating off only turns and shifts it."""
    back, *_ = estimate_robustly(model, main.moving, main.fixed, main.weights, bool(is_mirrored(main.matrix)))
    flipped = bool(is_mirrored(piece.matrix) != is_mirrored(main.matrix))
    return estimate_robustly("rigid", piece.fixed, move(back, piece.moving), piece.weights, flipped)[0]
