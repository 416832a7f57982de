"""Volumes of A-lines: what differs between the directions along the A-line, and moving whole A-lines into place."""
