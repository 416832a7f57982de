"""Labs' files: one module a format, behind `formats.read` and `formats.write`."""
