"""Which of a few orders of the same sections the pixels favour, for file names that can be sorted in several ways."""

import itertools
from collections.abc import Sequence

import numpy as np

from napari_pamreg.core.arrays import spread_sample
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.progress import Progress, Stage
from napari_pamreg.core.sections.match.search import Search
from napari_pamreg.core.sections.match.working import WorkingImage, setup_for
from napari_pamreg.core.sections.prepare.marks import lines_on, painted_out
from napari_pamreg.core.sections.prepare.read import working_image
from napari_pamreg.core.sections.prepare.reduce import working_scales
from napari_pamreg.core.sections.prepare.tissue import is_blank
from napari_pamreg.core.sections.series import Sections, as_series
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.sections.stack.order import UNRELATED, Pair, pair_of

QUICK = SectionSettings(fit_size=256, device="cpu")
SAMPLE = 8  # steps of each order
CLEARLY = 0.02  # of mean quality; skipping one of the consecutive sections of a brain loses 0.03


def likeliest_order(
    sections: Sections, orders: Sequence[Sequence[int]], *, axes: str | None = None, progress: Progress | None = None
) -> int:
    """Return the number of the order, each a list of all the sections' indices, whose neighbours are most alike.

    Only a few sections are read, where the orders differ. The first order wins unless another is clearly better.
    """
    series = as_series(sections, axes)
    if not orders or any(sorted(order) != list(range(len(series))) for order in orders):
        raise PamregError(f"Each order must name all {len(series)} sections once.")
    steps = [{pair_of(*step) for step in itertools.pairwise(order)} for order in orders]
    samples = [spread_sample(sorted(own - set.intersection(*steps)), SAMPLE) for own in steps]
    if not (pairs := sorted(set(itertools.chain(*samples)))):
        return 0

    stage, scales, images = Stage(progress, "Comparing orders"), working_scales(series.shapes, None, QUICK.fit_size), {}
    for index in stage.through(sorted(set(itertools.chain(*pairs)))):
        image = working_image(series[index], scales[index], QUICK, stage.check_cancelled)
        images[index] = painted_out(image, lines_on(image))
    setup = setup_for(list(images.values()), QUICK, stage)

    def quality_of(pair: Pair) -> float:
        if any(is_blank(images[index]) for index in pair):
            return UNRELATED
        fixed, moving = (WorkingImage(images[index], None, setup) for index in pair)
        search = Search(fixed, moving, QUICK)
        search.run(quick=True)
        return max(search.best_quality, UNRELATED)

    qualities = {pair: quality_of(pair) for pair in stage.through(pairs)}
    means = np.array([np.mean([qualities[pair] for pair in sample]) for sample in samples])
    return int(means.argmax()) if means.max() > means[0] + CLEARLY else 0
