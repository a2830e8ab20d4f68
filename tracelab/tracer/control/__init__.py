"""Control flow in the graph: branches on data, rolled loops, and the merging of their states.

It knows containers through their `ContainerModel`, and undoes a failed attempt by a `Transaction`.
"""
