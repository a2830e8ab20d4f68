"""What the two sides of a kernel agree on: its arguments' layouts, its exits, and its tuning.

Plain data, which is stored with compiled code. It imports nothing else of the back end.
"""
