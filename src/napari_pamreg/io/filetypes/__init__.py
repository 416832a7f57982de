"""One module a format.

One that is read has `read(path, request)`. One that is written has `create(path, stack)`, which yields an array to
fill in any order, or else `save(path, stack, compression, progress)`, which goes through the stack's data itself.
"""
