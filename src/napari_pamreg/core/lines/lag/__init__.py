"""Finding the lag: which way the lines run, a rough search, then refinement and the evidence for it."""
