"""Keeping the overlay sharp: the part of it that is in view is drawn again, in the background, as a layer on top."""

from napari.layers import Image
from qtpy.QtCore import QTimer

from napari_pamreg.viewer.layers import OVERLAY
from napari_pamreg.viewer.pairs import Pair, Pairing
from napari_pamreg.widgets.common.panel import LiveView, Panel

ROLE, NAME = "zoomed", "sections overlay, zoomed"
AT_REST = 150  # milliseconds without a move of the camera


class Sharpener(LiveView):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.panel = panel
        self._of: Pair | None = None  # the pair that the layer shows a part of
        self._moving = QTimer(self)
        self._moving.setSingleShot(True)
        self._moving.timeout.connect(panel.poke)
        panel.viewer.scene.camera.events.connect(self._note_move)

    def follow(self, pairing: Pairing | None, pair: Pair | None) -> None:
        """Show what is in view of the pair on the overlay. Without a pair, or at a low zoom, show nothing."""
        aids = self.panel.aids
        overlay = aids[OVERLAY]
        is_wanted = pairing and pair and overlay is not None and overlay.visible
        if not (is_wanted and pairing and pair and pair.gains_by_zoom(corners := overlay.corner_pixels.copy())):
            self.reset()
            self._of = None
            return aids.remove(ROLE)
        if aids[ROLE] is not None and pair is not self._of:
            aids[ROLE].visible = False  # an old picture must not pass for the new one

        def done(part: Pair) -> None:
            look = {"rgb": True, "contrast_limits": (0, 255)}
            aids.show(ROLE, NAME, Image, part.picture(), part.grid, {"visible": True}, **look)
            self._of = pair

        if not self._moving.isActive():
            self.want((pair, corners.tolist()), lambda _: pairing.zoomed(pair, corners, self.check_cancelled), done)

    def close(self) -> None:
        self.panel.viewer.scene.camera.events.disconnect(self._note_move)
        super().close()

    def _note_move(self, _: object) -> None:
        self._moving.start(AT_REST)
