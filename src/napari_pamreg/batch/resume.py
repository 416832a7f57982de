"""The records in a batch's output folder, by which a rerun knows what is done and what it may replace."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from napari_pamreg.batch.naming import Source, named_settings
from napari_pamreg.batch.status import Row
from napari_pamreg.core.atomic import atomic
from napari_pamreg.core.errors import PamregError
from napari_pamreg.io.paths import ending, fit_path
from napari_pamreg.jobs.changes import Snapshot, files_in, fingerprint
from napari_pamreg.jobs.finding import RECORDS
from napari_pamreg.jobs.job import Job
from napari_pamreg.jobs.picture_files import PictureFiles
from napari_pamreg.jobs.writing import check_spares_inputs

FORMAT = 2


@dataclass(frozen=True)
class Entry:
    """A finished file, with fingerprints of what went in and of what came out."""

    row: Row
    places: tuple[str, str]  # digests of the input's full path, and of its path from the output folder
    made_from: str
    made: str
    fit_made: str | None  # unknown for format 1
    pictures_made: dict[str, str] = field(default_factory=dict)  # of a volume's pictures, by name

    def is_intact(self) -> bool:
        """Tell whether the output and its fit are as the batch left them. A fit that is gone cannot be lost."""
        fit = files_in(fit_path(self.row.output))
        is_our_fit = not fit or self.fit_made in (None, fingerprint(fit))
        are_our_pictures = _pictures_of(self.row.output).items() <= self.pictures_made.items()
        return is_our_fit and are_our_pictures and self.made == fingerprint(files_in(self.row.output))


_ENTRY = TypeAdapter(Entry)


def recipe(job: Job, inputs: Snapshot) -> str:
    """Return a digest of all that decides a job's result. The release does; the device and the folders do not."""
    settings = named_settings(job.settings) | {"device": None}
    options = [settings, job.layout.model_dump(), job.canvas, job.compression, job.pictures_only]
    return _digest(json.dumps([version("napari-pamreg"), options, *inputs.fingerprints.values()], default=str))


def reusable(job: Job, entry: Entry | None) -> bool:
    """Tell whether an earlier run left just what this one would make."""
    is_there = job.output.exists() and fit_path(job.output).exists()
    is_there &= entry is not None and entry.pictures_made.keys() == _pictures_of(job.output).keys()
    return bool(entry and is_there and entry.is_intact() and entry.made_from == recipe(job, Snapshot(job.inputs)))


def check_replaceable(job: Job, entry: Entry | None) -> None:
    """Refuse to replace what no batch made, or what was changed since, unless that was asked for."""
    is_ours = entry is not None and entry.is_intact()
    if entry and not is_ours and job.output.exists() and not job.overwrite:
        raise PamregError(
            f"{job.output} or a file that goes with it was edited or damaged since a batch wrote it, and is kept. "
            "Replace it with the overwrite option."
        )
    check_spares_inputs(job.output, job.inputs, overwrite=job.overwrite or is_ours)
    PictureFiles.in_batch(job.output).check(job.inputs, overwrite=job.overwrite or is_ours)


def kept(output: Path, suffix: str) -> Path:
    """Return where something about this output is kept."""
    return output.parent / RECORDS / f"{output.name}.{suffix}"


def record(row: Row, made_from: str) -> None:
    made, fit_made = (fingerprint(files_in(path)) for path in (row.output, fit_path(row.output)))
    places = _places(Source(row.source, row.scene), row.output.parent)
    _write(Entry(row, places, made_from, made, fit_made, _pictures_of(row.output)))


def reuse(entry: Entry, row: Row) -> Row:
    """Return the earlier outcome for the input of this row, and note where that is, in case it has moved."""
    outcome = replace(entry.row, source=row.source, name=row.name)
    if (places := _places(Source(row.source, row.scene), row.output.parent)) != entry.places:
        _write(replace(entry, row=outcome, places=places))
    return replace(outcome, reused=True)


def entry_of(output: Path) -> Entry | None:
    """Return an output's record. A damaged one counts as none, and one of format 1 is brought up to date."""
    with suppress(ValueError, OSError, LookupError, TypeError):
        stored = json.loads(kept(output, "json").read_bytes())
        fields = stored if "format" in stored else _from_format_1(stored)
        entry = _ENTRY.validate_python(fields | {"row": fields["row"] | {"source": Path(), "output": output}})
        if "format" not in stored:
            _write(entry)
        return entry
    return None


def entries(folder: Path) -> dict[Path, Entry]:
    outputs = [folder / path.stem for path in sorted((folder / RECORDS).glob("*.json"))]
    return {output: entry for output in outputs if (entry := entry_of(output))}


def earlier_outputs(
    sources: Sequence[Source], folder: Path, wanted: str, known: Mapping[Path, Entry]
) -> dict[Source, Path]:
    """Find the inputs' outputs: by where an input is or else, since both may have moved, by the way to it."""
    found: dict[Source, Path] = {}
    for kind in (0, 1):
        free = known.keys() - found.values()
        outputs = {known[output].places[kind]: output for output in sorted(free) if ending(output) == wanted}
        places = {source: _places(source, folder)[kind] for source in sources if source not in found}
        found |= {source: outputs[place] for source, place in places.items() if place in outputs}
    return found


def _pictures_of(output: Path) -> dict[str, str]:
    return {path.name: fingerprint([path]) for path in PictureFiles.in_batch(output) if path.is_file()}


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 held the full paths of the input and the output, and no fingerprint of the fit."""
    source, output = Path(stored["row"]["source"]), Path(stored["row"]["output"])
    return stored | {"places": _places(Source(source), output.parent), "fit_made": None}


def _write(entry: Entry) -> None:
    fields = _ENTRY.dump_python(entry, exclude={"row": {"source", "output", "name"}})
    with atomic(kept(entry.row.output, "json")) as scratch:
        scratch.write_text(json.dumps({"format": FORMAT, **fields}), "utf-8")


def _places(source: Source, folder: Path) -> tuple[str, str]:
    """Digests are enough to know an input again, and tell nobody where it lies."""
    way = source.path if source.path.drive != folder.drive else Path(os.path.relpath(source.path, folder))
    return _digest(f"{source.path.as_posix()}\0{source.scene}"), _digest(f"{way.as_posix()}\0{source.scene}")


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
