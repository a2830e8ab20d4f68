"""Rules for Python's operators, numeric builtins, `math`, `cmath`, `random` and `time`.

Operators on arrays are here too, since one rule covers every `a + b`. It imports `core/`.
"""
