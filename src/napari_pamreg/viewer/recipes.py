"""What was done in a widget, as Python and as a command."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_pamreg.core.axes import JobName
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.fit import JobSettings
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.core.settings import Settings
from napari_pamreg.jobs.writing import suggested_output
from napari_pamreg.viewer.files import Origin
from napari_pamreg.viewer.sections import pixel_sizes
from napari_pamreg.viewer.source import Source

UNSAVED = "input.tif"
EXPANDED = re.compile(r'["`“”\n]|\$[\w({?^$]|%.*%')  # by cmd or PowerShell, even between double quotes


@dataclass(frozen=True)
class Recipe:
    """How a fit came about: fitted with the settings or loaded from a file, then repaired."""

    settings: JobSettings
    loaded: Path | None = None
    repairs: Sequence[dict[str, Any]] = ()
    saved: Path | None = None  # where the fit was saved, repairs and all
    is_guided: bool = False  # by painted masks or an earlier fit's repairs, which only the saved fit holds

    @property
    def job(self) -> JobName:
        return self.settings.job

    def as_python(self, source: Source, origin: Origin | None) -> str:
        """Return a script. Without a file to read, it is for napari's console."""
        if self.is_guided:
            return self._as_saved().as_python(source, origin)
        axes = origin.axes if origin else source.axes
        named = {"axes": axes} if axes and not (origin and origin.is_named) else {}
        options = named | _changed(self.settings)
        if self.job == "sections" and (sizes := pixel_sizes(source)):
            options["pixel_sizes"] = sizes
        fitting = _call(f"pr.fit_{self.job}", "image", options)
        lines = [
            "import napari_pamreg as pr\n",
            f"image = {_reading(source, origin)}",
            f"fit = {f'pr.load_fit({str(self.loaded)!r})' if self.loaded else fitting}",
            *(f"fit = {_call('fit.repair', 'image', named | repair)}" for repair in self.repairs),
            "print(fit.summary())",
            f"result = {_call('fit.apply', 'image', named)}",
        ]
        return "\n".join(lines) + "\n"

    def as_command(self, source: Source, origin: Origin | None) -> str:
        """Return a command. Without a file to read, its input is `UNSAVED`."""
        if self.is_guided:
            return self._as_saved().as_command(source, origin)
        fit = self.saved or (None if self.repairs else self.loaded)
        if self.repairs and not fit:
            raise PamregError("A command cannot repeat the repairs. Save the fit, and copy again to apply that.")
        if len(source.layers) > 1:
            raise PamregError("A command reads a stack or a folder, not several layers. Use Copy as Python.")
        path, options = (origin.path, _changed(origin.layout)) if origin else (Path(UNSAVED), {})
        if (axes := origin.axes if origin else source.axes) and not (origin and origin.is_named):
            options["axes"] = axes
        if self.job == "sections" and len(sizes := pixel_sizes(source) or []) == 1:
            options["y_step"], options["x_step"] = sizes[0]
        output = suggested_output(path, self.job)
        words = ["apply", str(fit)] if fit and (self.repairs or self.loaded) else [self.job]
        options |= _changed(self.settings) if words == [self.job] else {}
        flags = [_flag(name.replace("_", "-"), value) for name, value in options.items()]
        return " ".join(["pamreg", *map(quoted, [*words, str(path), "-o", str(output)]), *flags])

    def _as_saved(self) -> "Recipe":
        if not self.saved:
            raise PamregError("Code cannot repeat what you did by hand. Save the fit, and copy again to apply that.")
        return Recipe(self.settings, loaded=self.saved)


def quoted(word: str, windows: bool = os.name == "nt") -> str:
    """Return the word so that the user's shell takes it as it is."""
    if not windows:
        return shlex.quote(word)
    if EXPANDED.search(word):
        raise PamregError(f"A Windows shell would misread {word}. Rename it, or use Copy as Python.")
    return word if re.fullmatch(r"[\w\-:\\/.]+", word) else f'"{word}"'


def _flag(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    return f"--{name}={quoted(str(value))}"


def _changed(settings: Settings) -> dict[str, Any]:
    """Return the options that must be given. The paper preset has its own default model."""
    options = settings.model_dump(mode="json", exclude_defaults=True)
    if isinstance(settings, SectionSettings) and settings.preset == "paper":
        options["model"] = settings.model
    return options


def _call(function: str, argument: str, options: dict[str, Any]) -> str:
    return f"{function}({', '.join([argument, *(f'{name}={value!r}' for name, value in options.items())])})"


def _reading(source: Source, origin: Origin | None) -> str:
    if origin:
        return _call("pr.read", repr(str(origin.path)), _changed(origin.layout))
    if len(source.layers) == 1 and isinstance(source.data, list):
        return f"viewer.layers[{source.layers[0].name!r}].metadata['stack']"
    images = [f"viewer.layers[{layer.name!r}].data{'[0]' * layer.multiscale}" for layer in source.layers]
    return images[0] if len(images) == 1 else f"[{', '.join(images)}]"
