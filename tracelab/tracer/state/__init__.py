"""What a trace is made of: symbolic values, frames, the heap of one path, and its transaction.

Also what every layer shares: the signals, the kinds of break, and the tables that rules register
in. Nothing here installs a guard, emits a node or knows what an operation means.
"""
