"""Motion between the frames of a time series."""
