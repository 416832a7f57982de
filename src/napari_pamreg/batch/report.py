"""A batch's results as a CSV table and as one self-contained HTML page, worst first."""

import base64
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment

from napari_pamreg.batch.naming import named_settings, without_folders
from napari_pamreg.batch.resume import kept
from napari_pamreg.batch.status import Row
from napari_pamreg.core.atomic import NotReplacedError, atomic
from napari_pamreg.core.fit import JobSettings
from napari_pamreg.io.tables import write_csv

REPORT, TABLE = "report.html", "report.csv"
PICTURES = ("before", "after", "side-before", "side-after")
MOST_PICTURED = 200  # files; more would make the page too slow to open


def write_report(folder: Path, rows: Sequence[Row], settings: JobSettings) -> tuple[str, ...]:
    """Write the table and the page. Of either that is open in another program, say where the new one is."""
    named = [value for _, value in settings if isinstance(value, Path)]
    rows = [
        replace(row, message=without_folders(row.message, [row.source, row.output, *named]))
        for row in sorted(rows, key=Row.rank)
    ]
    remarks = []
    try:
        write_csv(folder / TABLE, map(_cells, rows))
    except NotReplacedError as error:
        remarks.append(str(error))
    page = _page(rows, settings, [without_folders(remark, [folder / TABLE]) for remark in remarks])
    try:
        with atomic(folder / REPORT) as scratch:
            scratch.write_text(page, "utf-8", errors="replace")
    except NotReplacedError as error:
        remarks.append(str(error))
    return tuple(remarks)


def _page(rows: Sequence[Row], settings: JobSettings, remarks: Sequence[str]) -> str:
    template = files(__package__).joinpath("report.html").read_text("utf-8")
    pictured = [row for row in rows if row.pictured][:MOST_PICTURED]
    return (
        Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        .from_string(template)
        .render(
            kind=settings.job,
            rows=rows,
            remarks=remarks,
            pictures={row.output: _pictures(row) for row in pictured},
            plots={row.output: _plot(row) for row in pictured if row.count > 1},
            settings=named_settings(settings),
            version=version("napari-pamreg"),
        )
    )


def _cells(row: Row) -> dict[str, Any]:
    cells = {"input": row.name, "status": row.verdict}
    if row.state != "done":
        return cells | {"message": row.message if row.state == "failed" else ""}
    figures = {"lowest_quality": row.quality, **row.scores, "seconds": row.seconds}
    return {
        **cells,
        "message": row.message,
        "output": row.output.name,
        "count": row.count,
        "flagged": row.flagged,
        "doubtful": row.doubtful,
        **{name: None if value is None else round(value, 4) for name, value in figures.items()},
    }


def _pictures(row: Row) -> dict[str, str]:
    paths = {name: kept(row.output, f"{name}.jpg") for name in PICTURES}
    return {name: base64.b64encode(path.read_bytes()).decode() for name, path in paths.items() if path.exists()}


def _plot(row: Row) -> list[tuple[float, float, bool]]:
    """Return each point's share of the way along, its quality, and whether it is flagged. A record may lack them."""
    with suppress(OSError, ValueError, TypeError):
        points = json.loads(kept(row.output, "quality").read_bytes())
        return [(at / max(1, row.count - 1), float(quality), bool(flagged)) for at, quality, flagged in points]
    return []
