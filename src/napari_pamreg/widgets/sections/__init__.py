"""The Align sections widget."""
