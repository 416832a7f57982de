"""The pieces of a torn, cracked or folded section, and how they are put back together.

A section is *mended* in its own pixels: the main piece stays, and each other piece moves by a matrix of its own.
To everything that follows, the mended section is an ordinary one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt, map_coordinates

from napari_pamreg.core.sections.transforms import lattice, move, resizing

MAX_PIECES = 16
NO_PIECE = -1
LARGE_PART = 0.15  # of the tissue; if so much lies wrong, the section is doubtful
OUT_OF_PLACE = 0.04  # of the tissue's side; distortion alone leaves a rigid fit up to about this far out


@dataclass(frozen=True, eq=False)
class Pieces:
    """A small map of which tissue belongs to which piece, and where each piece goes. Piece 0 is the main one."""

    matrices: np.ndarray  # (K, 3, 3) from the section's pixels to the mended section's
    tissue: np.ndarray  # (rows, columns) of piece numbers, and NO_PIECE for gaps and glass
    zoom: np.ndarray  # (y, x) pixels of that map to one of the section's
    astray: float = 0  # the share of the tissue that lies wrong, but cannot be put right; it stays with the main piece

    def __len__(self) -> int:
        return len(self.matrices)

    def resized(self, factor: np.ndarray) -> "Pieces":
        return replace(self, matrices=resizing(factor) @ self.matrices @ resizing(1 / factor), zoom=self.zoom / factor)

    def mended(self, points: np.ndarray) -> np.ndarray:
        """Move (N, 2) points of the section, each with the piece that it lies on or nearest to."""
        nearest = np.argmax([self._depths_at(piece, points)[0] for piece in range(len(self))], 0)
        return move(self.matrices[nearest], points[:, None])[:, 0]

    def unmended(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return where (..., 2) points of the mended section come from, and from which piece.

        Where pieces overlap, the one whose tissue reaches further wins, so the gap between them is covered.
        Tissue that a fold hid comes from NO_PIECE, and its place is that by the nearest piece.
        """
        places, shown, deepest = points, np.full(points.shape[:-1], NO_PIECE), np.full(points.shape[:-1], -np.inf)
        for piece, inverse in enumerate(np.linalg.inv(self.matrices)):
            source = move(inverse, points)
            depth, lead = self._depths_at(piece, source)
            wins = depth > deepest
            places, deepest = np.where(wins[..., None], source, places), np.maximum(depth, deepest)
            shown = np.where(wins, np.where(lead > 0, piece, NO_PIECE), shown)
        return places, shown

    def mended_image(self, image: np.ndarray, fill: float) -> np.ndarray:
        """Mend a small image, within its own rectangle."""
        places, shown = self.unmended(lattice(image.shape))
        y, x = np.ascontiguousarray(np.moveaxis(places, -1, 0), np.float32)
        inside = (shown != NO_PIECE) & ((places > -0.5) & (places + 0.5 < image.shape)).all(-1)
        moved = cv2.remap(image, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        return np.where(inside, moved, fill).astype(image.dtype)

    def loose_outlines(self) -> np.ndarray:
        """Return points of the mended section that lie just around the pieces that have moved."""
        outlines = [np.zeros((0, 2))]
        for piece in range(1, len(self)):
            depth = self._depths[piece, ..., 0]
            around = np.argwhere((depth < 0) & (depth > -1)) - 1.0
            outlines.append(move(self.matrices[piece] @ resizing(1 / self.zoom), around))
        return np.concatenate(outlines)

    def doubt(self, moved: bool) -> str:
        """Say why the section cannot be trusted as a whole, with its pieces `moved` or as they lie, if it cannot."""
        on_tissue = self.tissue != NO_PIECE
        points = np.argwhere(on_tissue).astype(float)
        matrices = resizing(self.zoom) @ self.matrices @ resizing(1 / self.zoom)
        moves = np.linalg.norm(move(matrices[self.tissue[on_tissue]], points[:, None])[:, 0] - points, axis=1)
        loose = 0 if moved else np.mean(moves > OUT_OF_PLACE * np.sqrt(len(points)))
        if loose >= LARGE_PART:
            return f"{loose:.0%} of it lies wrong, as it is in {len(self)} pieces: the pieces option puts them together"
        return f"{self.astray:.0%} of it does not match where it lies" if self.astray >= LARGE_PART else ""

    @cached_property
    def _depths(self) -> np.ndarray:
        """For each piece, on the map with a ring of glass: how deep in its tissue a place is, and its lead.

        Depth is negative off the tissue. The lead is the depth less that of the next best piece.
        """
        depths = np.array([signed_depth(np.pad(self.tissue == piece, 1)) for piece in range(len(self))])
        rivals = [np.delete(depths, piece, 0).max(0, initial=-self.tissue.size) for piece in range(len(self))]
        return np.stack([depths, depths - rivals], -1).astype(np.float32)

    def _depths_at(self, piece: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        planes = self._depths[piece]
        y, x = ((points[..., axis] + 0.5).astype(np.float32) * self.zoom[axis].item() + 0.5 for axis in range(2))
        if y.ndim == 2:  # a grid, which OpenCV samples many times faster
            depth, lead = cv2.split(cv2.remap(planes, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
        else:
            depth, lead = (map_coordinates(planes[..., k], [y, x], order=1, mode="nearest") for k in range(2))
        beyond = np.hypot(y - y.clip(0, planes.shape[0] - 1), x - x.clip(0, planes.shape[1] - 1))
        return depth - beyond, lead


def by_piece(pieces: Pieces | None, grid: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray | bool]]:
    """For each piece that shows in a (Y, X, 2) grid of the mended section, yield its source and where it shows."""
    if pieces is None:
        yield grid, True
        return
    shown = pieces.unmended(grid)[1]
    for piece, inverse in enumerate(np.linalg.inv(pieces.matrices)):
        if (mask := shown == piece).any():
            yield move(inverse, grid), mask


def signed_depth(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance from the mask's edge: positive inside it, and negative outside."""
    return np.where(mask, distance_transform_edt(mask) - 0.5, 0.5 - distance_transform_edt(~mask))
