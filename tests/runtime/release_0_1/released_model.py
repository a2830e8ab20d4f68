"""The code that the stored files refer to. A package holds a digest of `smooth`."""

import numpy as np

import tracelab


def smooth(x):
    return np.sqrt(x * x + 1.0)


@tracelab.jit
def decorated(x):
    return x * 2 + 1


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    @tracelab.jit(parallel=False)
    def apply(self, x):
        return x * self.factor + 1
