"""Rules for NumPy's functions, methods, attributes and subscripts, a module for each family.

`allow_list` names the functions that may run as library calls. A rule for one of them, in the
module of its family, decomposes it. It imports `python/` and `core/`.
"""
