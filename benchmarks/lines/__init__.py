"""What the benchmarks of line correction share."""
