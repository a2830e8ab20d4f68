"""Rules for SciPy. It imports `numpy/` and the folders below that.

Nothing here imports SciPy: the registry finds its functions once the user has.
"""
