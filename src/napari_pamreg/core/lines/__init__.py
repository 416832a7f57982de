"""Correction of bidirectional scan lines."""
