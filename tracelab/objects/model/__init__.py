"""What the profiling interpreter and the compiler must agree on."""
