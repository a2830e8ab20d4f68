"""From LLVM IR to running machine code, and what that code needs from the process.

It knows nothing of graphs or loops. Nothing is imported here, so that the compiler process can be
started without loading LLVM.
"""
