"""Code that runs as ordinary Python, on real objects.

The tracer inlines the polyfills, and the generated code of an exit calls the exit helpers. Nothing
here sees a symbolic value.
"""
