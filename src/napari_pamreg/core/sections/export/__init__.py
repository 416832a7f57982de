"""Writing the transforms of a fit for other programs."""
