"""How each kind of object is stored, read and written: instances, containers, cells, iterators.

This is the level of CPython's concrete C API, so methods are not looked up here. Arrays and numbers
pass to the library through `numeric`.
"""
