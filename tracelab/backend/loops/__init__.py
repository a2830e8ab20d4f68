"""The loop IR: expressions, statements, and what can be known about them.

Analyses only: effects, dependence, checkpoints, bounds, cost and the verifier. Nothing here changes
a statement, or knows of LLVM.
"""
