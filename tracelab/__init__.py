"""A JIT compiler for Python and NumPy that you can see through."""

__version__ = "0.1.0"
