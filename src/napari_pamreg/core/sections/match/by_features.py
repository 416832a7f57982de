"""The poses that matched features propose: ResNet50's cells or SIFT's keypoints, sifted by MLESAC."""

from collections.abc import Iterator
from dataclasses import dataclass

from napari_pamreg.core.sections.links import Matches
from napari_pamreg.core.sections.match.features import Features, match
from napari_pamreg.core.sections.match.mlesac import mlesac
from napari_pamreg.core.sections.match.verify import TRIALS, Proposal
from napari_pamreg.core.sections.match.working import WorkingImage


@dataclass(frozen=True)
class ByFeatures:
    """Each public method is one way for a `Search`."""

    fixed: WorkingImage
    moving: WorkingImage
    tolerance: float  # of MLESAC, in working pixels
    seed: int

    def cells(self) -> Iterator[Proposal]:
        return self._consensus([(self.fixed.cells, self.moving.cells)])

    def fine_cells(self) -> Iterator[Proposal]:
        return self._consensus([(self.fixed.fine_cells, self.moving.fine_cells)])

    def cells_and_keypoints(self) -> Iterator[Proposal]:
        fixed, moving = self.fixed, self.moving
        return self._consensus([(fixed.cells, moving.cells), (fixed.keypoints, moving.keypoints)])

    def keypoints(self) -> Iterator[Proposal]:
        yield from self._consensus([(self.fixed.keypoints, self.moving.keypoints)])
        yield from self._consensus([(self.fixed.keypoints, self.moving.mirrored_keypoints)], mirrored=True)

    def turned_cells(self, number: int) -> Iterator[Proposal]:
        proposals = [
            proposal
            for cells, mirrored in self.moving.turned_cells(number)
            for proposal in self._consensus([(self.fixed.cells, cells)], mirrored)
        ]
        yield from sorted(proposals, key=lambda proposal: -proposal.likelihood)[:TRIALS]

    def _consensus(self, features: list[tuple[Features, Features]], mirrored: bool = False) -> Iterator[Proposal]:
        self.fixed.setup.check_cancelled()
        matches = Matches.joined(*(match(*pair) for pair in features))
        found = mlesac(matches.moving, matches.fixed, "similarity", self.tolerance, mirrored=mirrored, rng=self.seed)
        if found:
            yield Proposal(found.matrix, matches._replace(inliers=found.inliers), found.likelihood)
