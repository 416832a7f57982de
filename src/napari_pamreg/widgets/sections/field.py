"""The part of Split slides that places a small field within its whole section."""

from napari.layers import Image
from qtpy.QtWidgets import QLineEdit

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.sections.fit import SectionFit
from napari_pamreg.core.sections.slides.field import place_field, whereabouts
from napari_pamreg.viewer.source import Source
from napari_pamreg.widgets.common.dialogs import ask_save
from napari_pamreg.widgets.common.panel import Panel
from napari_pamreg.widgets.common.parts import Fold, labelled, row, tip
from napari_pamreg.widgets.common.picker import LayerPicker
from napari_pamreg.widgets.sections.series import typed_number


class FieldFold(Fold):
    def __init__(self, panel: Panel) -> None:
        section = LayerPicker(panel.viewer, (Image,), "The whole section, as one image.")
        field = LayerPicker(panel.viewer, (Image,), "A part of it, at a higher magnification.")
        magnification = QLineEdit()
        magnification.setPlaceholderText("auto")
        magnification.setToolTip(tip("The field's pixels to one of the section's."))
        hint = "Show the field where it lies, with all its pixels."
        place = panel.button("Place field", hint, self.place, lambda: section.layers and field.layers)
        save = panel.button("Save fit…", "Keep it, to carry annotations between the two.", self.save, lambda: self.fit)
        rows = labelled("Section", section), labelled("Field", field), labelled("Magnification", magnification)
        super().__init__("A field within its section", *rows, row(place, save))
        self.panel, self.section, self.field, self.magnification = panel, section, field, magnification
        self.fit: SectionFit | None = None
        section.currentIndexChanged.connect(panel.poke)

    def refresh(self) -> None:
        self.section.sync()
        self.field.sync(without=self.section.layers)

    def place(self) -> None:
        field, section = Source.of(self.field.layers), Source.of(self.section.layers)
        if wrong := [each.name for each in (field, section) if each.grid().ndim != 2]:
            raise PamregError(f"{wrong[0]} is a stack. Choose a layer that is one picture.")
        magnification = typed_number(self.magnification.text())
        self.panel.start(
            lambda progress: place_field(field.stack, section.stack, magnification=magnification, progress=progress),
            lambda fit: self._show(fit, field, section),
            [*field.layers, *section.layers],
        )

    def save(self) -> None:
        if self.fit and (path := ask_save(self, "Save the fit", "field.pamreg")):
            self.fit.save(path)
            self.panel.say(f"Saved {path}.")

    def _show(self, fit: SectionFit, field: Source, section: Source) -> None:
        """Add a layer that shares the field's pixels, and differs only in where it lies."""
        where, many = whereabouts(fit), len(field.levels) > 1
        self.panel.viewer.add_image(
            list(field.levels) if many else field.data,
            name=f"{field.name} in {section.name}",
            rgb=field.stack.axes.endswith("S"),
            **field.look | section.grid().plane(inner=fit.matrices[1]).options(),
        )
        self.fit, field.layers[0].visible = fit, False
        self.panel.say(where, "warning" if fit.doubtful else "plain")
