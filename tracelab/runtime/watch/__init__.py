"""`watch=True`: graphs run in NumPy, with a probe after each operation."""
