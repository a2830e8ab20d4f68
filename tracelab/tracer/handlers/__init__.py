"""One handler for each neutral instruction."""
