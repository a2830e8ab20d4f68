"""Calls made in order to look at them: `explain`, `capture` and `benchmark`."""
