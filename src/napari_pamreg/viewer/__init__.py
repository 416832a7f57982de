"""Images and results as napari layers. No Qt."""
