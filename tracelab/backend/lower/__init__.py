"""From a graph's nodes to the statements of `loops`: one rule for each operation.

Rules register themselves with `context.lowers`. They emit nests, and leave their order to `passes`.
"""
