"""What compiled object code calls, in a subset of Python that `dsl.py` turns into LLVM IR."""
