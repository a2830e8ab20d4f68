"""pandas. Numeric columns that share an index become arrays; other pure methods are calls.

Nothing here imports pandas: its objects can only turn up once the user has.
"""
