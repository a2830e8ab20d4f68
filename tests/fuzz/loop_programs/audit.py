"""Tells whether a call has one right answer, and is short enough to be worth making.

A kernel may add floats in any order. So the program is run once with each operation watched, and
a call is used only if all its sums are of whole numbers that are too small to be rounded.
"""

import ast
import math

import numpy as np

REORDERED = {"sum", "mean", "prod", "dot", "einsum", "bincount", "trace", "convolve"}
MOST_WORK = 4_000_000  # In elements.
_OPERATION = 1000  # What one costs besides its elements.


class UnfitError(BaseException):
    """No handler of the program's catches it."""


class _Watch(ast.NodeTransformer):
    def visit_BinOp(self, node):
        self.generic_visit(node)
        if isinstance(node.op, ast.MatMult):
            node = _call("_reordered", ast.parse("np.matmul").body[0].value, node.left, node.right)
        return _call("_counted", node)

    def visit_Call(self, node):
        self.generic_visit(node)
        if getattr(node.func, "attr", None) in REORDERED:
            node.func, node.args = ast.Name("_reordered", ast.Load()), [node.func, *node.args]
        elif getattr(node.func, "attr", None) == "at":
            node = _call("_at", node.func, *node.args)
        return _call("_counted", node)

    def visit_Name(self, node):
        return _call("_counted", node) if isinstance(node.ctx, ast.Load) else node

    def visit_AugAssign(self, node):
        self.generic_visit(node)
        if isinstance(node.target, ast.Name):
            return [node, ast.Expr(_call("_counted", ast.Name(node.target.id, ast.Load())))]
        return node


def _call(name, *args):
    return ast.Call(ast.Name(name, ast.Load()), list(args), [])


def _at(function, target, index, value):
    picked = max(map(np.ndim, index if type(index) is tuple else [index]))
    if np.ndim(target) == np.ndim(value) == 1 < min(picked, np.size(value)):
        raise UnfitError("NumPy reads past the end of the values")
    return function(target, index, value)


class Audit:
    """`function` is the program's `f`, which raises `UnfitError` in a call that is of no use."""

    def __init__(self, source, namespace):
        tree = ast.fix_missing_locations(_Watch().visit(ast.parse(source)))
        namespace = {**namespace, "_counted": self._counted, "_reordered": self._reordered}
        namespace["_at"] = _at
        exec(compile(tree, "<audit>", "exec"), namespace)
        self._function = namespace["f"]
        self._work = 0

    def __call__(self, *args):
        self._work = 0
        return self._function(*args)

    def _counted(self, value):
        self._work += _OPERATION + (value.size // 4 if type(value) is np.ndarray else 0)
        if self._work > MOST_WORK or (type(value) is int and value.bit_length() > 2000):
            raise UnfitError("too much work")
        if isinstance(value, np.ndarray | np.complexfloating) and value.dtype.kind == "c":
            self._check_complex(value)
        return value

    @staticmethod
    def _check_complex(value):
        if not ((value == np.rint(value)) & (abs(value) < 2**20)).all():
            raise UnfitError("a product of complex numbers may be rounded")

    def _reordered(self, function, *args, **options):
        result = function(*args, **options)
        dtype = np.asarray(result).dtype
        if dtype.kind in "fc":
            given = (getattr(function, "__self__", None), *args)
            operands = [each for each in given if isinstance(each, np.ndarray | np.generic)]
            # An infinity or a NaN decides a sum in any order.
            operands = [np.where(np.isfinite(each), each, 0) for each in operands]
            if not all((each == np.rint(each)).all() for each in operands):
                raise UnfitError("a sum of fractions")
            largest = math.prod(float(np.abs(each * 1.0).max(initial=1)) for each in operands)
            if function.__name__ == "prod" and largest > 1:
                raise UnfitError("a product that may be rounded")
            if largest * max(each.size for each in operands) > 2.0 ** np.finfo(dtype).nmant:
                raise UnfitError("a sum that may be rounded")
        return result
