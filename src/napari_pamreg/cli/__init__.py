"""The `pamreg` command. NumPy and torch load only once a command runs, so that help is quick."""

from napari_pamreg.cli.app import main

__all__ = ["main"]
