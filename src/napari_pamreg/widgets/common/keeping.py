"""What the two jobs' widgets do with a finished fit: saving it, opening it again, and repeating it elsewhere."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari import Viewer
from qtpy.QtWidgets import QApplication, QWidget

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lazy import LazyArray
from napari_pamreg.core.loading import load_fit
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import ApplySettings
from napari_pamreg.io.paths import fit_path
from napari_pamreg.jobs.results import are_same, is_result_of
from napari_pamreg.jobs.sources import options_to_repeat, save_fit, sources_of
from napari_pamreg.jobs.writing import RESULT_NAMES, apply_and_save, check_spares_inputs, save, suggested_output
from napari_pamreg.viewer.files import Origin, files_behind, origin_of, path_of
from napari_pamreg.viewer.layers import Result, find, result_in
from napari_pamreg.viewer.recipes import UNSAVED, Recipe
from napari_pamreg.viewer.reopening import Reopened, layer_for, reopened
from napari_pamreg.viewer.source import Source
from napari_pamreg.widgets.common.dialogs import ask_open, ask_save, ask_save_image, ask_yes
from napari_pamreg.widgets.common.forms import Form
from napari_pamreg.widgets.common.job import AnyFit, JobPanel, Run
from napari_pamreg.widgets.common.parts import Fold, labelled, row


class KeepingPanel(JobPanel[AnyFit]):
    def __init__(self, viewer: Viewer, form: Form) -> None:
        super().__init__(viewer, form)
        self._lost: Path | None = None  # a saved fit whose source could not be opened
        self.finder = self.button("Find the source…", "Point at what the fit was made from.", self.find_source)

    def refresh(self) -> None:
        self.finder.setVisible(self._lost is not None)
        super().refresh()

    def commit(self, *arguments: Any, **options: Any) -> None:
        self._lost = None
        super().commit(*arguments, **options)

    def lay_out(self, *widgets: QWidget) -> None:
        super().lay_out(self.finder, *widgets)

    def save_button(self) -> QWidget:
        hint = "Write it with its axes and pixel size, and its fit beside it."
        return self.button("Save result…", hint, self.save_result, lambda: self.result)

    def keeping_fold(self, *more: QWidget, with_result: bool = True) -> Fold:
        """Return the controls that apply, save and repeat a fit."""

        def has_run() -> bool:
            return self.run is not None

        apply = self.button(
            "Apply", "Apply the fit to that layer.", self.apply_to_target, lambda: self.run and self.target.layers
        )
        saving = [row(self.save_button(), *more)] if with_result else []
        keep = self.button("Save fit…", "Keep the fit, to apply it later.", self.save_fit, has_run)
        load = self.button(
            "Load fit…", "Apply a saved fit to the layer or, with none, to its own source.", self.load_fit
        )
        python = self.button("Copy as Python", "Code that repeats this run.", self.copy_python, has_run)
        command = self.button("Copy as command", "A command that repeats this run.", self.copy_command, has_run)
        rows = labelled("Other layer", self.target, apply), *saving, row(keep, load), row(python, command)
        return Fold("Apply, save and copy", *rows)

    def folder_of_images(self) -> Path | None:
        """Return the folder that the chosen layer's images are from, even if it shows only some of them."""
        return None

    def show_worst(self) -> None:
        """Turn to what needs a look in a fit that was just opened."""

    def save_result(self) -> None:
        run, result = self.run, self.result
        assert run and result
        origin = path_of(run.source.layers[0]) or Path(re.sub(r"[^\w .-]", "_", run.source.name))
        if not (chosen := ask_save_image(self, "Save the result", suggested_output(origin, self.picker.job))):
            return
        path, compression = chosen
        opened = [path for path in map(path_of, self.viewer.layers) if path]
        check_spares_inputs(path, opened, overwrite=True)
        source, folder = self.current_source(), self.folder_of_images()

        def work(progress: Progress) -> None:
            sources = files_behind(source, folder)
            if isinstance(result.stack.data, LazyArray):  # it has not been computed
                options = ApplySettings(labels=result.source.labels)
                apply_and_save(result.source.stack, run.fit, options, path, progress, compression, sources=sources)
            else:
                save(result.stack, run.fit, path, progress, compression, sources)

        self.start(work, lambda _: self._note_saved(run, path, fit_path(path)))

    def save_fit(self) -> None:
        run, source, folder = self.run, self.current_source(), self.folder_of_images()
        assert run
        if path := ask_save(self, "Save the fit", "fit.pamreg"):
            self.start(
                lambda _: save_fit(run.fit, path, files_behind(source, folder)),
                lambda _: self._note_saved(run, path, path),
            )

    def _note_saved(self, run: Run, path: Path, fit: Path) -> None:
        self._runs[run.source.layers] = replace(run, recipe=replace(run.recipe, saved=fit))
        self.say(f"Saved {path}.")

    def load_fit(self) -> None:
        if path := ask_open(self, "Load a fit", "Fits (*.pamreg)"):
            (self.use_fit if self.picker.layers else self.open_fit)(path)

    def use_fit(self, path: Path) -> None:
        """Apply a saved fit to the chosen layer."""
        source, fit = self.current_source(), self._loaded(path)
        result, file = result_in(source.layers[0]), path_of(source.layers[0])
        if (result and are_same(fit, result.fit)) or (file and is_result_of(fit, file)):
            return self._offer_source(path, result)
        recipe = Recipe(self.form.value(), loaded=path)
        self.commit(lambda progress: fit.adapted_to(source.stack, ApplySettings()), recipe, then=self.show_worst)

    def open_fit(self, path: Path, moved_to: Path | None = None) -> None:
        """Bring back a saved fit's source, its settings and its result."""
        if self.jobs.is_busy:
            raise PamregError(f"Wait for the work in hand, or cancel it, and open {path.name} again.")
        fit, self._lost = self._loaded(path), None

        def work(progress: Progress) -> list[Reopened]:
            try:
                return reopened(fit, path, moved_to)
            except PamregError as error:
                self._lost = path
                raise PamregError(f"{error} Press Find the source, above, to point at it.") from error

        def done(sources: list[Reopened]) -> None:
            for layer in self.picker.layers and [*self.picker.layers, *filter(self._is_own_result, self.viewer.layers)]:
                layer.visible = False
            self.picker.choose(layers := [layer_for(self.viewer, source) for source in sources])
            for layer in (*layers, find(self.viewer, layers, RESULT_NAMES[self.picker.job])):
                if layer is not None:
                    layer.visible = True
            self.reading.set({"axes": None})
            self.form.set(options_to_repeat(fit, path))
            self.use_fit(path)

        self.start(work, done)

    def find_source(self) -> None:
        if self._lost and (path := self.ask_for_source()):
            self.open_fit(self._lost, path)

    def _loaded(self, path: Path) -> AnyFit:
        if not isinstance(fit := load_fit(path), self.FIT):
            raise PamregError(f"{path} is a {fit.KIND}, but this widget needs a {self.FIT.KIND}.")
        return fit

    def _offer_source(self, fit: Path, result: Result | None) -> None:
        """Rather than move a result a second time, offer to apply the fit to the image that it came from."""
        known = [file.path for file in sources_of(fit) if file.path.exists()]
        offer = f"Open {known[0].name if known else 'the image'}, which it was made from?"
        offer = f"Apply the fit to {result.source.name} instead?" if result else offer
        if not ask_yes(self, "Load a fit", f"This layer is the result of that fit already. {offer}"):
            self.say("Nothing was changed: this layer is the result of that fit already.", "warning")
        elif result:
            self.picker.choose(result.source.layers)
            self.use_fit(fit)
        elif known:
            self.open_fit(fit)
        elif path := self.ask_for_source():
            self.open_fit(fit, path)

    def ask_for_source(self) -> Path | None:
        return ask_open(self, "Open the image that the fit was made from")

    def copy_python(self) -> None:
        self._copy(Recipe.as_python, "Copied. The layer has no file, so paste it into napari's console.")

    def copy_command(self) -> None:
        self._copy(Recipe.as_command, f"Copied. The layer has no file, so first save it as {UNSAVED}.")

    def _copy(self, write: Callable[[Recipe, Source, Origin | None], str], without_file: str) -> None:
        source, run = self.current_source(), self.run
        assert run

        def done(origin: Origin | None) -> None:
            clipboard = QApplication.clipboard()
            assert clipboard
            clipboard.setText(write(run.recipe, source, origin))
            self.say("Copied." if origin else without_file)

        self.start(lambda progress: origin_of(source), done)
