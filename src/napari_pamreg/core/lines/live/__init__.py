"""Correcting frames one by one while the scan runs, with the stages of a run and a bounded memory of the past."""
