"""Jobs over files: one at a time in `jobs`, and many, here or on a cluster, in `engine`."""
