"""The ways out of a graph, and the generated code that makes a symbolic state real again.

What that code calls when it runs belongs in `support.exit_helpers`.
"""
