"""From plain loops to LLVM IR, with the support code that every kernel links to.

It emits what the statements say, and moves nothing.
"""
