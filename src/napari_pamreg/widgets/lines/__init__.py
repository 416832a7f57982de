"""The Correct lines and Vessel continuity widgets."""
