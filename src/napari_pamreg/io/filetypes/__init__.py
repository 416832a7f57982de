"""One module a format. Each has `read(path, layout, as_stored)`, and `create(path, stack)` if it is also written."""
