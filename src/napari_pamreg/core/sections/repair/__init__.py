"""Correcting a fit by hand, without matching the whole series again."""
