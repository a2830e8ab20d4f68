"""Where traced values came from, and the checks that keep a trace valid."""
