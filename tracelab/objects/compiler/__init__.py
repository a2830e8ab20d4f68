"""Interprets neutral instructions on abstract values, and writes LLVM IR as it goes."""
