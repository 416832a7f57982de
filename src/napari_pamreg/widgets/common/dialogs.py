"""Asking the user for a file, or for a yes or a no."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_pamreg.core.errors import PamregError
from napari_pamreg.io.paths import WRITTEN, Compression, ending, stem
from napari_pamreg.widgets.common.parts import tip

IMAGE_FORMATS: dict[str, tuple[str, Compression]] = {
    **{f"{name} (*{suffix})": (suffix, "auto") for suffix, name in WRITTEN.items()},
    "OME-TIFF with lossy JPEG, for 8-bit pictures (*.ome.tif)": (".ome.tif", "jpeg"),
}


def ask_yes(parent: QWidget, title: str, question: str) -> bool:
    return QMessageBox.question(parent, title, tip(question)) == QMessageBox.StandardButton.Yes


def ask_open(parent: QWidget, title: str, kinds: str = "") -> Path | None:
    name, _ = QFileDialog.getOpenFileName(parent, title, "", f"{kinds};;All files (*)".lstrip(";"))
    return Path(name) if name else None


def ask_folder(parent: QWidget, title: str) -> Path | None:
    name = QFileDialog.getExistingDirectory(parent, title)
    return Path(name) if name else None


def ask_save(parent: QWidget, title: str, suggestion: str) -> Path | None:
    """Ask for a file with the suggestion's ending, so that a table or a fit never takes an image's place."""
    suffix = Path(suggestion).suffix
    name, _ = QFileDialog.getSaveFileName(parent, title, suggestion, f"*{suffix}")
    if not name:
        return None
    return _unless_taken(Path(name), Path(name if name.lower().endswith(suffix) else name + suffix))


def ask_save_image(parent: QWidget, title: str, suggestion: Path) -> tuple[Path, Compression] | None:
    """Offer every format. One that is picked from the list wins over the name's ending."""
    name, picked = QFileDialog.getSaveFileName(parent, title, str(suggestion), ";;".join(IMAGE_FORMATS))
    if not name:
        return None
    typed, usual = Path(name), next(iter(IMAGE_FORMATS))
    suffix, compression = IMAGE_FORMATS[picked or usual]
    if picked in ("", usual) and ending(typed):
        return typed, compression
    base = stem(typed).removesuffix(".ome")  # the dialog swaps only the last part of .ome.tif
    return _unless_taken(typed, typed.with_name(base + suffix if suffix else base.replace(".", "_"))), compression


def _unless_taken(typed: Path, path: Path) -> Path:
    if path != typed and path.exists():  # the dialog did not ask about this name
        raise PamregError(f"{path} exists. Choose it in the dialog to replace it.")
    return path
