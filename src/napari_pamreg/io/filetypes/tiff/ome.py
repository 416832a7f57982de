"""OME-XML: which images a file holds planes of, which other files they need, and what is said of them.

The XML may describe a whole set of files, and may itself lie in one of them or in a companion file.
"""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from tifffile import TiffFile, tiffcomment

from napari_pamreg.core.stack import Stack
from napari_pamreg.io.paths import format_of
from napari_pamreg.io.units import micrometres, seconds

AXES_NOTE = "napari-pamreg axes: "
NAMES_NOTE = "napari-pamreg/names"  # the namespace of the annotation that lists the sections' names
LINKS = ".//{*}TiffData/{*}UUID"


class Description:
    """The OME-XML of just those images that have planes in one file. With none, `images` is empty."""

    def __init__(self, path: Path, file: TiffFile) -> None:
        self.path, self.root = path, _parsed(file.ome_metadata)
        self.remarks: tuple[str, ...] = ()
        self.companions: list[Path] = []
        uuid = self.root.get("UUID")
        if (pointer := self.root.find("{*}BinaryOnly")) is not None:
            self._follow(path.resolve().parent / pointer.get("MetadataFile", ""))
        self.name = self._listed_name(uuid)
        self.root.set("UUID", self.name)
        for link in self.root.iterfind(LINKS):  # tifffile tells files apart by these, which not all writers fill in
            link.text = link.get("FileName", self.name)
        for image in self.root.findall("{*}Image"):
            names = {link.text for link in image.iterfind(LINKS)} or {self.name}
            if self.name not in names or image.find(".//{*}TiffData") is None:
                self.root.remove(image)
        self.images = self.root.findall("{*}Image")

    def _follow(self, companion: Path) -> None:
        if not companion.is_file():
            self.remarks = (f"{companion.name} is missing, so the axes, channels and pixel size are unknown.",)
        elif format_of(companion) == "tiff":
            self.root = _parsed(tiffcomment(companion))
        else:
            self.root, self.companions = _parsed(companion.read_bytes()), [companion]

    def _listed_name(self, uuid: str | None) -> str:
        """Return the name under which the XML lists this file, which may have been renamed since."""
        links = [(link.text, name) for link in self.root.iterfind(LINKS) if (name := link.get("FileName"))]
        names = {name for text, name in links if uuid and text == uuid} or {name for _, name in links}
        same = (name for name in names if name.lower() == self.path.name.lower())
        return names.pop() if len(names) == 1 else next(same, self.path.name)

    def xml(self) -> str:
        return ElementTree.tostring(self.root, encoding="unicode")

    def files(self) -> list[Path]:
        names = dict.fromkeys([*(str(link.text) for link in self.root.iterfind(LINKS)), self.name])
        return [self.path if name == self.name else self.path.parent / name for name in names] + self.companions

    def noted_axes(self, index: int) -> str | None:
        """Return the axes that an image had before we wrote it in the format's own order."""
        note = re.fullmatch(f"{AXES_NOTE}([A-Z]+)", self.images[index].findtext("{*}Description", ""))
        return note[1] if note else None

    def described(self, stack: Stack, index: int) -> Stack:
        pixels = self.images[index].findall("{*}Pixels")[0]
        steps = {c: (pixels.get(f"PhysicalSize{c}"), pixels.get(f"PhysicalSize{c}Unit", "um")) for c in "ZYX"}
        channels = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
        names = self.root.iterfind(f".//{{*}}MapAnnotation[@Namespace='{NAMES_NOTE}']/{{*}}Value/{{*}}M")
        return replace(
            stack,
            spacing=micrometres(steps, stack.axes),
            channels=channels if "C" in stack.axes and all(channels) else (),
            interval=seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")),
            names=tuple(name.text or "" for name in names),
        )


def _parsed(xml: str | bytes | None) -> Element:
    """Return the root. XML that is missing or malformed describes no image, and the TIFF is read by its tags."""
    try:
        return ElementTree.fromstring(xml or "<OME/>")
    except ElementTree.ParseError:
        return Element("OME")
