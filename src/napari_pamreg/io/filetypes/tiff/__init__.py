"""TIFF in its dialects: plain, ImageJ, OME, BigTIFF and ScanImage."""

from napari_pamreg.io.filetypes.tiff.reading import read, spans_files
from napari_pamreg.io.filetypes.tiff.writing import create

__all__ = ["create", "read", "spans_files"]
