"""Everything that depends on CPython's bytecode or its version."""
