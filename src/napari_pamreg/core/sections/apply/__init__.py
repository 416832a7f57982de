"""Turning a fit and the sections into one aligned array."""
