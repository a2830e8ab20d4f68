"""Programs as scientists write them. Each has `make(scale)`, giving a function and arguments."""
