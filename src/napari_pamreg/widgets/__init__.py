"""The dock widgets. This is the only package that uses Qt."""
