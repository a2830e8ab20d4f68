"""What one process builds, the next one finds on disk."""

import json
import os
import subprocess
import sys

SCRIPT = """
import json, sys
import numpy as np
import tracelab
from tracelab.backend.machine import process

SCALE = np.full(3, float(sys.argv[1]))

def walk(y, n):
    path, count = [], 1
    for i in range(n):
        y = np.sort(y * SCALE)[::-1] / 3
        count *= 5  # It outgrows 64 bits, so the kernel hands back.
        path.append((i, y[1:]))
    return [float(y[0]) for _, y in path], count

def blend(a):
    return (a * 2 + 1).sum(axis=0).tolist()

def tabulate(rows, n):
    sums = [0] * n
    for i in range(1, n):
        sums[i] = sums[i - 1] + rows[i % 40][1] + abs(np.fft.fft(SCALE + i)[0])
    return sums

for plain, args, options in (
    (tabulate, ([[0.0, 0.5]] * 40, 600), {}),
    (walk, (np.arange(3.0), 40), {}),
    (blend, (np.ones((40, 50)),), {"autotune": True}),
):
    assert tracelab.jit(plain, **options)(*args) == plain(*args)
assert "numba" not in sys.modules
lowered = "tracelab.backend.kernels.building" in sys.modules
print(json.dumps([lowered, process._process is not None]))
"""


def test_a_second_process_neither_lowers_nor_compiles(tmp_path):
    def run(scale):
        environment = {**os.environ, "TRACELAB_CACHE_DIR": str(tmp_path), "PYTHONHASHSEED": scale}
        command = [sys.executable, "-c", SCRIPT, scale]
        return json.loads(subprocess.check_output(command, env=environment))

    assert run("2") == [True, True]
    assert run("3") == [False, False]
