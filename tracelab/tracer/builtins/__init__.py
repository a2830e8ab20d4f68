"""Rules for the methods of builtin containers, and for functions of the standard library.

A rule is found through the registry. List a new module in `all_rules`.
"""
