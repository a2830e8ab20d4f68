"""A kernel while the program runs: its variants, when they are built, and what is kept of them.

It drives all the layers below. Only `building` loads the lowering and the passes.
"""
