"""From aligned sections to a volume: each at its true z, evened out, and with only the tissue in it."""
