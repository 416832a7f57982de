"""Many jobs, on this computer or a cluster, with the records that let a rerun resume, and a report."""

from collections.abc import Iterator
from contextlib import contextmanager

from napari_pamreg.core.errors import PamregError


@contextmanager
def needing_dask() -> Iterator[None]:
    """Say how to install what a cluster needs, if the block fails to import it."""
    try:
        yield
    except ImportError:
        raise PamregError('A cluster needs two more packages: pip install "dask[distributed]" cryptography') from None
