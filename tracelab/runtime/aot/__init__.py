"""Compiled packages: a function's entries in a file, for another process."""
