"""One handler for each neutral instruction.

A handler moves values on the stack, and leaves what an operation means to the layers below.
"""
