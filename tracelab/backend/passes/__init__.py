"""The loop optimiser: named passes over a kernel's statements, in the order of `pipeline`.

A pass rewrites a body in place and says whether it changed it. It asks `loops.dependence` and
`loops.checkpoints` what may move, and `loops.cost` whether that pays. It knows nothing of graphs
or of LLVM.
"""
