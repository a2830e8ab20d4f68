"""From graph nodes to the loop language."""
