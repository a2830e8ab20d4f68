"""What rules are written with: operands, shapes, the core operations and library calls.

It holds the registry, but no rule. It imports no other part of the library.
"""
