"""The science: arrays in, arrays out. No image files, Qt or napari."""
