"""From the loop language to LLVM IR."""
