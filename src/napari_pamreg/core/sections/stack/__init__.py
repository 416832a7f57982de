"""From links between pairs to the place of every section in the series."""
