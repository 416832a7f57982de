"""The widgets on played GPUs."""

import numpy as np
import pytest

import napari_pamreg as pr


@pytest.mark.filterwarnings("ignore:.*The CPU is used instead")
def test_a_card_that_is_too_old_is_told_under_the_widget(user, viewer, recording, play):
    play("cuda:0").too_old.add("cuda:0")
    viewer.add_image(recording, name="raw")
    panel = user.open("Correct lines")
    user.press(panel, "Correct lines")
    assert panel.status.device.text().startswith("Device: CPU. torch") and panel.status.device.tone == "warning"
    panel.form.set({"device": "cuda:0"})
    assert "too old" in user.press(panel, "Correct lines", fails=True)


@pytest.mark.parametrize("names", [("mps",), ("cuda:6", "cuda:7")])
def test_preview_run_and_following_share_the_chosen_card(names, user, viewer, recording, play):
    """The played MPS refuses any call from a thread whose turn it is not."""
    cards = play(*names)
    panel = user.open("Correct lines")
    panel.form.set({"device": names[-1]})
    cards.used.clear()
    cards.threads.clear()
    viewer.add_image(recording, name="raw")
    user.press(panel, "Correct lines")
    assert panel.live.note.tone != "error"
    user.button(panel, "Follow this layer").click()
    user.until(lambda: "raw live" in user.names or not panel.jobs.is_busy)
    panel.cancel()
    user.wait()
    assert "raw live" in user.names and len(cards.threads) > 1
    assert {name.removesuffix(":0") for name in cards.used} == {names[-1]}
    np.testing.assert_array_equal(viewer.layers["raw corrected"].data, pr.correct_lines(recording, device=names[-1]))
