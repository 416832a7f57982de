"""What the two jobs' widgets share: following a layer, fitting it, and showing it and other layers by the fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, TypeVar, cast

from napari import Viewer
from napari.layers import Image, Layer
from qtpy.QtWidgets import QWidget

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.fit import Fit
from napari_pamreg.core.labels import is_mask
from napari_pamreg.core.progress import Progress
from napari_pamreg.io.layout import Layout
from napari_pamreg.jobs.fitting import fit_stack, summary
from napari_pamreg.jobs.writing import RESULT_NAMES
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.layers import OVERLAY, Result, find, result_in, show_result
from napari_pamreg.viewer.recipes import Recipe
from napari_pamreg.viewer.source import Source
from napari_pamreg.widgets.common.dialogs import ask_yes
from napari_pamreg.widgets.common.forms import Form
from napari_pamreg.widgets.common.panel import LiveView, Panel
from napari_pamreg.widgets.common.parts import Choice, labelled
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

    def overlay_row(self) -> QWidget:
        return labelled("Overlay", self.overlay, self.switch)

    def refresh(self) -> None:
        for layers in [key for key in self._runs if any(layer not in self.viewer.layers for layer in key)]:
            del self._runs[layers]
            self._followers.pop(layers, None)
        for followers in self._followers.values():
            for layer in [layer for layer in followers if layer not in self.viewer.layers]:
                del followers[layer]
        self.picker.sync()
        self.target.sync(without=[*self.picker.layers, *filter(self._is_own_result, self.viewer.layers)])
        self.status.show_device(self.device)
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
        tone = "warning" if run.fit.flagged or stack.remarks else "plain"
        return " ".join([*stack.remarks, summary(stack, run.fit)]), tone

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
