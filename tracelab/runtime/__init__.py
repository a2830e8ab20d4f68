"""Compiled functions, their cache entries and the trampoline."""
