"""Measures where time goes: a clock that is switched between accounts, and a sampler within each.

The accounts themselves are in `timeline/meters.py`, where sessions read them.
"""
