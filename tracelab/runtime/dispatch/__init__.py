"""A compiled function's call: binding, guarded entries, their caches, and the trampoline."""
