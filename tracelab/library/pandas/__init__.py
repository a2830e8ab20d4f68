"""Rules for pandas. Numeric columns that share an index become arrays; the rest are calls.

It imports `numpy/` and the folders below that. Nothing here imports pandas: its objects can only
turn up once the user has.
"""
