"""Progress bars and tables. Bars go to standard error, and only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import progress as bars
from rich.console import Console

from napari_pamreg.core.progress import Progress
from napari_pamreg.io.paths import check_side_output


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


def table_to(output: Path | None, inputs: list[Path | None], overwrite: bool) -> Callable[..., None]:
    """Check the output before any work. Return what writes the rows there, or prints them, with any remarks."""
    from napari_pamreg.io import tables

    if output:
        check_side_output(output, ".csv", filter(None, inputs), overwrite=overwrite)

    def deliver(rows: list[dict[str, Any]], *remarks: str) -> None:
        if output:
            tables.write_csv(output, rows)
            print(*remarks, f"Wrote {output}.")
        else:
            tables.print_csv(sys.stdout, rows)
            print(*remarks, end="\n" * bool(remarks), file=sys.stderr)

    return deliver
