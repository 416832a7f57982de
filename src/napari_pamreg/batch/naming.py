"""What a batch calls its inputs and outputs. No name gives away the folders above those that were searched."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from napari_pamreg.core.fit import JobSettings
from napari_pamreg.io.paths import ending, stem

LONGEST_NAME = 120  # characters
PATH_START = r"(?<![\w.:/\\)\]])"  # not within a word, a relative path or a web address
ANY_FOLDER = r"(?:[A-Za-z]:)?[\\/]+(?:[^\s\\/]+[\\/]+)+"


class Source(NamedTuple):
    """An input: a file or a folder or, of a file that holds several scenes, one of those."""

    path: Path
    scene: str = ""


def input_names(sources: Sequence[Source], given: Iterable[Path]) -> list[str]:
    """Name each input by its path from the folder that was searched, with more folders where two would be alike."""
    roots = set(given)
    depths = {
        path: next((depth for depth, above in enumerate([path, *path.parents], 1) if above in roots), 1)
        for path, _ in sources
    }
    while True:
        names = {path: "/".join(path.parts[1:][-depth:]) for path, depth in depths.items()}
        uses = Counter(names.values())
        alike = [path for path, name in names.items() if uses[name] > 1 and depths[path] < len(path.parts)]
        if not alike:
            return [f"{names[path]}, scene {scene}" if scene else names[path] for path, scene in sources]
        depths |= {path: depths[path] + 1 for path in alike}


def output_names(
    sources: Sequence[Source], folder: Path, wanted: str, earlier: Mapping[Source, Path], used: Iterable[Path]
) -> list[Path]:
    """Give each input its own output: the one it had before, or its name with enough of its folders."""
    outputs, taken = dict(earlier), {output.name.casefold() for output in used}
    for detail in range(4):
        names = {source: _ended(_name(source, detail), wanted) for source in sources if source not in outputs}
        uses = Counter(name.casefold() for name in names.values())
        for source, name in names.items():
            if detail == 3 or (uses[name.casefold()] == 1 and name.casefold() not in taken):
                outputs[source] = folder / name
                taken.add(name.casefold())
    return [outputs[source] for source in sources]


def _name(source: Source, detail: int) -> str:
    """Return `scan`, `a_scan`, `day1_a_scan` and, last, one that ends in a digest of the whole path."""
    path, scene = source
    name = f"{stem(path)}_scene{scene.partition(':')[0]}" if scene else stem(path)
    if detail < 3:
        return "_".join([*path.parts[1:-1][::-1][:detail][::-1], name])[-LONGEST_NAME:]
    return f"{name[:LONGEST_NAME]}_{hashlib.sha256(os.fsencode(f'{path}{scene}')).hexdigest()[:8]}"


def _ended(name: str, wanted: str) -> str:
    """Add the ending. Dots give way where they would make it another, or give a folder one."""
    return name + wanted if wanted and ending(Path(name + wanted)) == wanted else name.replace(".", "_") + wanted


def named_settings(settings: JobSettings) -> dict[str, Any]:
    """Return the settings that have a value, with only the name of any file."""
    return {name: value.name if isinstance(value, Path) else value for name, value in settings if value is not None}


def without_folders(message: str, known: Iterable[Path]) -> str:
    """Cut the folders from the full paths in a message. Only of `known` paths can those hold spaces."""
    folders = {f"{above}{os.sep}" for path in known for above in path.parents[:-1]}
    quoted = {folder.replace("\\", "\\\\") for folder in folders}  # as a library's error shows them on Windows
    choices = [*map(re.escape, sorted(folders | quoted, key=len, reverse=True)), ANY_FOLDER]
    return re.sub(f"{PATH_START}(?:{'|'.join(choices)})", "", message)
