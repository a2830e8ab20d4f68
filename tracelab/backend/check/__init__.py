"""`check=True`: compares a kernel with NumPy, and cuts a faulty one down to a script.

It is given the function that compiles a graph, and knows nothing of how kernels are run.
"""
