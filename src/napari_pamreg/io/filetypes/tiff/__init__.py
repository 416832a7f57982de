"""TIFF in its dialects: plain, ImageJ, OME, BigTIFF, Micro-Manager and ScanImage."""

from napari_pamreg.io.filetypes.tiff.reading import files_of, read
from napari_pamreg.io.filetypes.tiff.writing import create

__all__ = ["create", "files_of", "read"]
