"""Forms made from the settings models. A field's description is its tooltip."""

from collections.abc import Mapping
from pathlib import Path
from types import NoneType
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin

from magicgui import widgets
from magicgui.types import FileDialogMode
from pydantic.fields import FieldInfo
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QWidget

from napari_pamreg.core.settings import Settings
from napari_pamreg.widgets.common.parts import column, ignore_wheel, label_of, labelled, tip

Model = TypeVar("Model", bound=Settings)
LARGEST = 2**31 - 1  # that Qt's spin boxes hold
BLANKS = ("", Path(), None)


class Form(QObject, Generic[Model]):
    """A magicgui control for each field of a model, to be laid out in any groups."""

    changed = Signal()

    def __init__(self, model: type[Model], **own: Any) -> None:
        """`own` gives the controls of some fields."""
        super().__init__()
        self.model = model
        self.controls = {name: own.get(name, _control(name, f)) for name, f in model.model_fields.items()}
        self._placed: set[str] = set()
        for name, control in self.controls.items():
            control.native.setToolTip(tip(model.model_fields[name].description or ""))
            control.changed.connect(self._announce)
            ignore_wheel(control.native)
        if "preset" in self.controls:
            self.controls["preset"].changed.connect(self._follow_preset)

    def rows(self, *names: str) -> QWidget:
        self._placed |= set(names)
        return column(*(labelled(label_of(name), self.controls[name].native) for name in names))

    def other_rows(self, *but: str) -> QWidget:
        """Lay out every field that has no place yet, so that a new option needs no change here."""
        return self.rows(*(name for name in self.controls if name not in {*self._placed, *but}))

    def value(self) -> Model:
        """Return the settings, or raise a `PamregError` that names the first bad one."""
        values = {name: control.value for name, control in self.controls.items()}
        return self.model.of(**{name: value for name, value in values.items() if value not in BLANKS})

    def set(self, values: Mapping[str, Any]) -> None:
        for name in sorted(values, key=lambda name: name != "preset"):  # a preset changes other fields
            control, value = self.controls[name], values[name]
            if isinstance(control, widgets.LineEdit | widgets.FileEdit):
                value = "" if value is None else str(value)
            if name != "device" or value in control.choices:
                (control.line_edit if isinstance(control, widgets.FileEdit) else control).value = value

    def _announce(self) -> None:
        self.changed.emit()

    def _follow_preset(self, preset: str) -> None:
        self.set(self.model.of(preset=preset).model_dump(include={"model"}))


def path_edit(mode: FileDialogMode, hint: str = "") -> widgets.FileEdit:
    control = widgets.FileEdit(mode=mode)
    control.choose_btn.text = "Browse…"
    control.native.setToolTip(tip(hint))
    return control


def _control(name: str, field: FieldInfo) -> Any:
    kinds = get_args(field.annotation) if NoneType in get_args(field.annotation) else (field.annotation,)
    if name == "device":
        return widgets.ComboBox(choices=_devices())
    if get_origin(kinds[0]) is Literal:
        choices = [("", None)] * (NoneType in kinds) + [(each, each) for each in get_args(kinds[0])]
        return widgets.ComboBox(choices=choices, value=field.default)
    if set(kinds) == {bool, NoneType}:
        return widgets.ComboBox(choices=[("auto", None), ("yes", True), ("no", False)], value=None)
    if Path in kinds:
        return path_edit(FileDialogMode.EXISTING_FILE)
    if NoneType in kinds:
        text = widgets.LineEdit()
        text.native.setPlaceholderText("none" if name == "sweep" else "auto")
        return text
    if kinds[0] is bool:
        return widgets.CheckBox(value=field.default)
    bounds = {key: getattr(rule, key) for rule in field.metadata for key in ("ge", "gt", "le") if hasattr(rule, key)}
    if bounds.get("le", 0) > LARGEST:
        return widgets.LineEdit(value=str(field.default))
    limits = {"min": bounds.get("ge", bounds.get("gt", -LARGEST)), "max": bounds.get("le", LARGEST)}
    if kinds[0] is int:
        return widgets.SpinBox(value=field.default, step=1, **limits)
    return widgets.FloatSpinBox(value=field.default, step=0.25, **limits)


def _devices() -> list[str]:
    from napari_pamreg.core.device import gpus  # only forms with a device need torch

    return ["auto", "cpu", *gpus()]
