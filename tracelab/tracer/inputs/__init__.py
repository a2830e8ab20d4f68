"""How values from outside get into a trace: as guarded constants, or as inputs of the graph.

Sources, guards and specialisation belong here, and what a rolled loop must read again.
"""
