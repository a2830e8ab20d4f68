"""Questions about a graph's nodes: which may be native, what they alias, and in which form.

It works on graphs alone, and may ask `elements` and `routines` what exists. A process that finds
its kernels on disk still runs all of this.
"""
