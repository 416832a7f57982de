"""What the benchmarks of section alignment share."""
