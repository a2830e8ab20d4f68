"""The symbolic interpreter.

`capture` is the way in, and `tracer` the interpreter loop. The folders are layers, which
pyproject.toml lists. A lower one reaches a higher one only through the `Tracer` that it is handed.
`markers` stays here because pickled functions name it.
"""
