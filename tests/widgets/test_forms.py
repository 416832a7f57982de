from pathlib import Path

import pytest

from napari_pamreg.core.errors import PamregError
from napari_pamreg.core.lines.settings import LineSettings, LineTrainingSettings
from napari_pamreg.core.sections.settings import SectionSettings
from napari_pamreg.io.layout import Layout
from napari_pamreg.widgets.common.forms import Form

pytestmark = pytest.mark.usefixtures("qapp")


@pytest.mark.parametrize(
    "settings",
    [
        LineSettings(lines="rows", lag=-0.125, weights=Path("w.safetensors").resolve(), device="cpu"),
        LineTrainingSettings(steps=7, learning_rate=3e-5, resume=True, seed=4),
        SectionSettings(preset="paper", model="rigid", reference=0, alpha=1.5, beta=-3),
        Layout(shape="4,-1,8", dtype="int16", byte_order="big", header_bytes=3 * 10**9, x_step=0.0625),
    ],
)
def test_a_form_starts_at_the_defaults_and_holds_any_settings(settings):
    form = Form(type(settings))
    assert form.value() == type(settings)()
    form.set(settings.model_dump())
    assert form.value() == settings
    form.set(type(settings)().model_dump())
    assert form.value() == type(settings)()
    assert all(control.native.toolTip() for control in form.controls.values())


def test_a_preset_shows_its_model():
    form = Form(SectionSettings)
    form.controls["preset"].value = "paper"
    assert form.value() == SectionSettings(preset="paper")


def test_a_bad_entry_is_named():
    form = Form(SectionSettings)
    form.controls["reference"].value = "middle"
    with pytest.raises(PamregError, match="reference='middle'"):
        form.value()
