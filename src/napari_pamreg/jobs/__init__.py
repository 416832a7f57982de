"""One file's work, shared by the command line, batch and napari: open, fit, write and review."""
