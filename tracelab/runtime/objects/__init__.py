"""Runs code that the tracer gains nothing on: first in an interpreter that profiles it, then as
native code from the object compiler.
"""
