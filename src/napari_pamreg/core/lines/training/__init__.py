"""Calibrating the default network, and training the paper's, on a user's own frames."""
