"""The loop language: what a kernel is between the graph and LLVM."""
