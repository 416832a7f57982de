"""What the two jobs' widgets share: fitting a layer, applying the fit, keeping it, and repeating it elsewhere."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar, cast

from napari import Viewer
from napari.layers import Image, Layer
from qtpy.QtWidgets import QApplication, QWidget

from napari_pamreg.core.device import pick_device
from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.labels import is_mask
from napari_pamreg.core.lazy import LazyArray
from napari_pamreg.core.loading import load_fit
from napari_pamreg.core.progress import Progress
from napari_pamreg.core.settings import ApplySettings
from napari_pamreg.io.layout import Layout
from napari_pamreg.io.paths import fit_path
from napari_pamreg.jobs.fitting import fit_stack, summary
from napari_pamreg.jobs.results import are_same, is_result_of
from napari_pamreg.jobs.sources import save_fit, sources_of
from napari_pamreg.jobs.writing import RESULT_NAMES, apply_and_save, check_spares_inputs, save, suggested_output
from napari_pamreg.viewer.files import Origin, files_behind, origin_of, path_of
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.layers import OVERLAY, Result, find, result_in, show_result
from napari_pamreg.viewer.recipes import UNSAVED, Recipe
from napari_pamreg.viewer.reopening import Reopened, layer_for, reopened
from napari_pamreg.viewer.source import Source
from napari_pamreg.widgets.common.dialogs import ask_open, ask_save, ask_save_image, ask_yes
from napari_pamreg.widgets.common.forms import Form
from napari_pamreg.widgets.common.panel import LiveView, Panel
from napari_pamreg.widgets.common.parts import Choice, Fold, labelled, row
from napari_pamreg.widgets.common.picker import ImagePicker, LayerPicker
from napari_pamreg.widgets.common.switch import Switch

OFF = "off"
AnyFit = TypeVar("AnyFit", bound=Fit)


@dataclass(frozen=True, eq=False)
class Run(Generic[AnyFit]):
    """A fit of a source, and the way back. Its result lives in a layer, and goes with that."""

    source: Source
    fit: AnyFit
    recipe: Recipe
    earlier: tuple[tuple[AnyFit, Recipe], ...]  # the fits before it, oldest first


class JobPanel(Panel, Generic[AnyFit]):
    FIT: type[AnyFit]
    TARGETS: ClassVar[tuple[type[Layer], ...]]
    OVERLAYS: ClassVar[tuple[str, ...]]
    OVERLAY_HINT: ClassVar[str]

    def __init__(self, viewer: Viewer, form: Form) -> None:
        super().__init__(viewer)
        self.form, self.reading = form, Form(Layout)
        self.picker = ImagePicker(viewer, form.model.job, "The image to work on. It is never changed.")
        self.target = LayerPicker(viewer, self.TARGETS, "Another layer of the same geometry.")
        self.overlay = Choice(self.OVERLAY_HINT, [*self.OVERLAYS, OFF])
        self.switch, self.live = Switch(viewer), LiveView(self)
        self.live.failed.connect(self.drop_overlay)  # so that an old picture does not pass for the new one
        self.live.note.reserve_lines(2)
        self.source: Source | None = None
        self._lost: Path | None = None  # a saved fit whose source could not be opened
        self.finder = self.button("Find the source…", "Point at what the fit was made from.", self.find_source)
        self._runs: dict[tuple[Layer, ...], Run[AnyFit]] = {}
        # The other layers that a fit was applied to, each with whether it is a mask.
        self._followers: dict[tuple[Layer, ...], dict[Layer, bool | None]] = {}
        for signal in (form.changed, self.reading.changed, self.switch.changed):
            signal.connect(self.poke)
        for choice in (self.picker, self.target, self.overlay):
            choice.currentIndexChanged.connect(self.poke)

    @property
    def run(self) -> Run[AnyFit] | None:
        """The latest run on the chosen layer, unless its pixels have been replaced since."""
        run = self._runs.get(self.source.layers) if self.source else None
        return run if run and self.source and self.source.has_pixels_of(run.source) else None

    @property
    def result(self) -> Result | None:
        """The result of that run, unless its layer was deleted."""
        run = self.run
        result = result_in(find(self.viewer, run.source.layers, RESULT_NAMES[self.picker.job])) if run else None
        return result if run and result and result.fit is run.fit else None

    @property
    def can_undo(self) -> bool:
        return bool(self.run and self.run.earlier)

    @property
    def device(self) -> str:
        return str(self.form.controls["device"].value)

    def lay_out(self, *widgets: QWidget) -> None:
        super().lay_out(self.finder, *widgets)

    def overlay_row(self) -> QWidget:
        return labelled("Overlay", self.overlay, self.switch)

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

    def refresh(self) -> None:
        for layers in [key for key in self._runs if any(layer not in self.viewer.layers for layer in key)]:
            del self._runs[layers]
            self._followers.pop(layers, None)
        for followers in self._followers.values():
            for layer in [layer for layer in followers if layer not in self.viewer.layers]:
                del followers[layer]
        self.finder.setVisible(self._lost is not None)
        self.picker.sync()
        self.target.sync(without=[*self.picker.layers, *filter(self._is_own_result, self.viewer.layers)])
        self.status.show_device(str(pick_device(self.device)))
        try:
            self._follow_source()
            if self.aids.was_deleted(OVERLAY):
                self.overlay.setCurrentText(OFF)
            if self.source and self.may_overlay and self.needs_frame():
                self.refresh_overlay(self.source)
            else:
                self.live.reset()
                self.drop_overlay()
        except PamregError as error:
            self.live.reset()
            self.drop_overlay()
            self.live.note.fail(error)

    def applied(self, source: Source, fit: AnyFit, target: Source, device: str, progress: Progress) -> Result:
        """Apply the source's fit to it, or to another layer. This runs in the worker."""
        raise NotImplementedError

    def headline(self, run: Run[AnyFit]) -> tuple[str, str]:
        """Return what the status line says of a run, and in which tone."""
        stack = run.source.stack
        return " ".join(
            [*stack.remarks, summary(stack, run.fit)]
        ), "warning" if run.fit.flagged or stack.remarks else "plain"

    def folder_of_images(self) -> Path | None:
        """Return the folder that the chosen layer's images are from, even if it shows only some of them."""
        return None

    def show_worst(self) -> None:
        """Turn to what needs a look in a fit that was just opened."""

    def refresh_overlay(self, source: Source) -> None:
        raise NotImplementedError

    def needs_frame(self) -> bool:
        """Whether anything on show depends on the frame or section that the slider is on."""
        return self.overlay.currentText() != OFF

    def drop_overlay(self) -> None:
        self.aids.clear()

    def fit(self) -> None:
        source, settings = self.current_source(), self.form.value()
        self.commit(lambda progress: fit_stack(source.stack, settings, progress), Recipe(settings))

    def commit(
        self,
        make: Callable[[Progress], Any],
        recipe: Recipe,
        undoing: bool = False,
        then: Callable[[], object] = lambda: None,
    ) -> None:
        """Make a fit, and show the source and its followers by it. Nothing changes unless all of that succeeds."""
        source, run, device = self.current_source(), self.run, self.device
        followers = {
            each: labels for each, labels in self._followers.get(source.layers, {}).items() if self._result_layer(each)
        }
        targets = [source, *(replace(Source.of([layer]), labels=labels) for layer, labels in followers.items())]
        earlier = () if not run else run.earlier[:-1] if undoing else (*run.earlier, (run.fit, run.recipe))

        def work(progress: Progress) -> list[Result]:
            fit = make(progress)
            return [self.applied(source, fit, target, device, progress) for target in targets]

        def done(results: list[Result]) -> None:
            for result in results:
                show_result(self.viewer, result)
            self._runs[source.layers] = Run(source, cast(AnyFit, results[0].fit), recipe, earlier)
            self.switch.after.setChecked(True)
            self._lost = None
            self._report()
            then()

        self.start(work, done, [*source.layers, *followers])

    def undo(self) -> None:
        assert self.run
        fit, recipe = self.run.earlier[-1]
        self.commit(lambda progress: fit, recipe, undoing=True)

    def apply_to_target(self) -> None:
        source, run, (layer,) = self.current_source(), self.run, self.target.layers
        assert run
        target, device = Source.of([layer]), self.device
        if isinstance(layer, Image) and is_mask(target.stack) == "maybe":
            question = f"Is {layer.name} a mask, whose values must stay as they are?"
            target = replace(target, labels=ask_yes(self, "Apply the fit", question))

        def done(result: Result) -> None:
            added = show_result(self.viewer, result)
            self._followers.setdefault(source.layers, {})[layer] = target.labels
            self.say(f"Applied the fit to {layer.name}, as {added.name}.")

        self.start(lambda progress: self.applied(source, run.fit, target, device, progress), done, [layer])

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
            self.form.set(fit.settings.model_dump(exclude={"axes", "device"}))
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

    def _snapshot(self) -> Source | None:
        return self.picker.source(self.reading.value().axes)

    def current_source(self) -> Source:
        """Return the source with the name and the look that its layer has now."""
        self.picker.sync()
        if not self.picker.layers:
            raise PamregError("Open an image first, or try File > Open Sample > PAMReg.")
        self._follow_source()
        if not (source := self._snapshot()):
            raise PamregError("First choose what the image holds.")
        return source

    def _follow_source(self) -> None:
        """Keep `source` the same object for as long as its pixels and place are, since caches hang on it."""
        known, self.source = self.source, None
        if now := self._snapshot():
            self.source = known if known and known.is_like(now) else now
        if self.source is not known:
            self.live.reset()
            if not (known and self.source and known.layers == self.source.layers):
                self.drop_overlay()
                if self.source and not self.jobs.is_busy:
                    self._report()

    def _report(self) -> None:
        if run := self.run:
            self.say(*self.headline(run))
        else:
            file = self.source.file if self.source else None
            self.say(" ".join(file.remarks if file else ()), "warning")

    def _result_layer(self, layer: Layer) -> Layer | None:
        return find(self.viewer, [layer], RESULT_NAMES[self.picker.job]) if layer in self.viewer.layers else None

    def _is_own_result(self, layer: Layer) -> bool:
        result = result_in(layer)
        return result is not None and isinstance(result.fit, self.FIT)

    def show_overlay(self, name: str, picture: Any, grid: Grid) -> None:
        self.aids.show(OVERLAY, f"{name} overlay", Image, picture, grid, rgb=True, contrast_limits=(0, 255))
