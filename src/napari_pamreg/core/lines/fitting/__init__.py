"""Filling in a fit, frame by frame: how the scan ran, then its lag, its appearance and its motion."""
