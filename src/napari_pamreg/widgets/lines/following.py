"""The part of Correct lines that corrects frames while the scan runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari.layers import Layer

from napari_pamreg.core.lines.settings import LineSettings
from napari_pamreg.core.stack import Stack
from napari_pamreg.io.layout import Layout
from napari_pamreg.viewer.following import Feed, Follower, from_folder, from_layer
from napari_pamreg.viewer.grid import Grid
from napari_pamreg.viewer.reader import layer_data
from napari_pamreg.widgets.common.dialogs import ask_folder
from napari_pamreg.widgets.common.job import OFF, JobPanel
from napari_pamreg.widgets.common.layouts import latest_layout
from napari_pamreg.widgets.common.parts import Fold, row


class FollowingFold(Fold):
    """Following is the panel's job until it is cancelled. Its layer is the user's, and stays."""

    def __init__(self, panel: JobPanel) -> None:
        hint = "Correct the layer's frames, and each new one as it comes, until you cancel."
        layer = panel.button("Follow this layer", hint, self.follow_layer, lambda: panel.source)
        hint = "Correct the frames of a folder's files, and of each new file, until you cancel."
        super().__init__("While the scan runs", row(layer, panel.button("Follow a folder…", hint, self.ask_for_folder)))
        self.panel = panel
        self.follower: Follower | None = None
        self.layer: Any = None
        self._name, self._look = "", dict[str, Any]()
        panel.jobs.progressed.connect(self._show)
        panel.jobs.cancelled.connect(self._sum_up)
        panel.jobs.settled.connect(self._end)

    def follow_layer(self) -> None:
        source = self.panel.current_source()
        layer: Any = source.layers[0]
        grid = source.grid() if source.stack.axes[0] not in "YXCSA" else source.grid().stacked()
        feed = from_layer(source.stack, lambda: layer.data[0] if layer.multiscale else layer.data)
        look = source.look | (grid.options() if set(source.stack.axes[grid.ndim - 2 :]) <= set("YXS") else {})
        self._follow(feed, source.name, look | {"axis_labels": None}, source.layers)

    def ask_for_folder(self) -> None:
        if folder := ask_folder(self, "Follow a folder"):
            self.follow_folder(folder)

    def follow_folder(self, folder: Path) -> None:
        _, layout = latest_layout(self.panel.viewer) or ("", Layout())
        self._follow(from_folder(folder, layout.but(axes=self.panel.reading.value().axes or layout.axes)), folder.name)

    def _follow(self, feed: Feed, name: str, look: dict[str, Any] | None = None, needs: Sequence[Layer] = ()) -> None:
        settings = self.panel.form.value()
        assert isinstance(settings, LineSettings)
        self.follower = follower = Follower(settings)
        self.layer, self._name = None, f"{name} live"
        self._look = {key: value for key, value in (look or {}).items() if value is not None}
        self.panel.overlay.setCurrentText(OFF)  # it would cover the corrected frames
        self.panel.start(lambda progress: follower.run(feed, progress), lambda _: None, needs)
        self.panel.status.bar.hide()  # there is no end to show the way to

    def _show(self) -> None:
        """Lengthen the layer. The slider moves on with it, unless the user has gone back to an earlier frame."""
        viewer, stack = self.panel.viewer, self.follower and self.follower.corrected
        if self.layer is not None and self.layer not in viewer.layers:
            self.layer = self.follower = None
            self.panel.cancel("Stopped, because its layer was removed.")
        elif stack and (self.layer is None or len(stack.data) > len(self.layer.data)):
            is_at_end = self.layer is None or Grid.of(self.layer).position(viewer.dims)[0] >= len(self.layer.data) - 1
            self._lengthen(stack)
            if is_at_end:
                Grid.of(self.layer).go_to(viewer.dims, {0: len(stack.data) - 1})

    def _lengthen(self, stack: Stack) -> None:
        data, options, _ = layer_data(stack, self._name)
        if self.layer is None:
            low, high = float(stack.data[-1].min()), float(stack.data[-1].max())
            look = {"contrast_limits": (low, high) if low < high else None} | self._look
            self.layer = self.panel.viewer.add_image(data, **options | look)
        else:
            self.layer.metadata, self.layer.data = options["metadata"], data

    def _sum_up(self) -> None:
        if live := self.follower and self.follower.live:
            self.panel.say(f"Stopped. {live.summary()}", "warning" if live.failed or live.doubtful else "plain")

    def _end(self) -> None:
        self._show()
        self.follower = self.layer = None
        self.panel.status.bar.show()
