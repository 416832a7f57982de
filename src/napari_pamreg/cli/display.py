"""Progress bars. They go to standard error, and only on a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from napari_pamreg.core.progress import Progress


def new_bars(*columns: bars.ProgressColumn) -> bars.Progress:
    console = Console(stderr=True)
    label = bars.TextColumn("{task.description}", markup=False)  # file names may hold [brackets]
    return bars.Progress(
        label,
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        *columns,
        console=console,
        transient=True,
        redirect_stdout=console.is_terminal and Console().is_terminal,
        disable=not console.is_terminal,
    )


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield a callback that shows the current stage."""
    with new_bars(bars.TimeRemainingColumn()) as shown:
        task = shown.add_task("Reading", total=None)

        def report(done: int, total: int, stage: str) -> None:
            if stage != shown.tasks[0].description:
                shown.reset(task, description=stage)
            shown.update(task, completed=done, total=total)

        yield report
