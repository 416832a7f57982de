"""The records in a batch's output folder, by which a rerun knows what is done and what it may replace."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from napari_pamreg.batch.status import Row
from napari_pamreg.core.storage import atomic
from napari_pamreg.io.paths import images_in, is_zarr, stem
from napari_pamreg.jobs.finding import RECORDS
from napari_pamreg.jobs.job import Job

LONGEST_NAME = 120  # characters


@dataclass(frozen=True)
class Entry:
    """A finished file, with fingerprints of what went in and of what came out."""

    row: Row
    made_from: str
    made: str


_ENTRY = TypeAdapter(Entry)


def files_of(path: Path) -> list[Path]:
    """List the files that hold an input's or an output's data."""
    if is_zarr(path):
        return sorted(member for member in path.rglob("*") if member.is_file())
    return images_in(path) if path.is_dir() else [path] if path.exists() else []


def fingerprint(*paths: Path, text: str = "") -> str:
    """Sum up the files by name, size and time of change. Reading terabytes to resume would take too long."""
    stats = [(file.name, file.stat()) for path in paths for file in files_of(path)]
    facts = [text, [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def recipe(job: Job) -> str:
    """Return the fingerprint of all that decides a job's result. The device does not."""
    options = job.settings.model_dump_json(exclude={"device"}) + job.layout.model_dump_json()
    return fingerprint(*job.inputs, text=options + job.canvas)


def kept(output: Path, suffix: str) -> Path:
    """Return where something about this output is kept."""
    return output.parent / RECORDS / f"{output.name}.{suffix}"


def record(row: Row, made_from: str) -> None:
    entry = _ENTRY.dump_python(Entry(row, made_from, fingerprint(row.output)))
    with atomic(kept(row.output, "json")) as scratch:
        scratch.write_text(json.dumps(entry, default=str), "utf-8")


def entries(folder: Path) -> dict[Path, Entry]:
    """Return the records by output. A damaged one counts as none."""
    found = {}
    for path in (folder / RECORDS).glob("*.json"):
        with suppress(ValueError, OSError):
            entry = _ENTRY.validate_python(json.loads(path.read_bytes()))
            found[folder / path.stem] = replace(entry, row=replace(entry.row, output=folder / path.stem))
    return found


def output_names(sources: Sequence[Path], folder: Path, ending: str, known: dict[Path, Entry]) -> list[Path]:
    """Give each input its own output: the one it had before, or its name with enough of its folders."""
    earlier = {entry.row.source: output for output, entry in known.items() if output.name.endswith(ending)}
    taken = {output.name.casefold() for output in known}
    outputs = {source: earlier[source] for source in sources if source in earlier}
    for detail in range(4):
        names = {source: _name(source, detail) + ending for source in sources if source not in outputs}
        uses = Counter(name.casefold() for name in names.values())
        for source, name in names.items():
            if uses[name.casefold()] == 1 and name.casefold() not in taken:
                outputs[source] = folder / name
                taken.add(name.casefold())
    return [outputs[source] for source in sources]


def _name(source: Path, detail: int) -> str:
    """Return `scan`, `a_scan`, `day1_a_scan` and, last, one that ends in a digest of the whole path."""
    if detail < 3:
        return "_".join([*source.parts[1:-1][::-1][:detail][::-1], stem(source)])[-LONGEST_NAME:]
    return f"{stem(source)[:LONGEST_NAME]}_{hashlib.sha256(bytes(source)).hexdigest()[:8]}"
