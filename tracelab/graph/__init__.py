"""The typed graph, its passes and its NumPy evaluator."""
