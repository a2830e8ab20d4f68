"""What the timeline is told of each step.

It only looks: describing a value installs no guard and emits no node.
"""
