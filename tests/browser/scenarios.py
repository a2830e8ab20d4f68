"""Recorded sessions for the explorer to show. A kernel and the tests' process both import this."""

import warnings

import numpy as np

import tracelab
from tracelab.tracer.state import hooks

NASTY = '</script><img src=x onerror="window.injected=1">"]; a -> b [label=\\N &amp; 温度'


def _recorded(function, *arguments, backend="eager"):
    return tracelab.explain(tracelab.jit(function, backend=backend), *arguments)


def diffuse(u, rate, steps):
    def curvature():
        return u[2:] + u[:-2] - 2.0 * u[1:-1]

    for _ in range(steps):
        u[1:-1] += rate * curvature()
    return u


def diffusion():
    return _recorded(diffuse, np.linspace(0, 1, 160), 0.1, 200, backend="numba")


def innermost(x):
    doubled = x * 2.0
    tracelab.graph_break()
    return doubled + 1.0


def middle(x):
    return innermost(x - 1.0) * 3.0


def outermost(x):
    return middle(x).sum()


def deep_break():
    return _recorded(outermost, np.ones(4))


def make_model():
    mode = "grow"

    def model(x):
        if mode == "grow":
            return x * 2.0
        return x / 2.0

    def switch():
        nonlocal mode
        mode = "shrink"

    return model, switch


def recompile():
    model, switch = make_model()
    compiled = tracelab.jit(model, backend="eager")
    compiled(np.ones(4))
    switch()
    compiled(np.ones(4))
    return compiled.session


def simulate(x):
    rates = {"alpha": 0.5, "beta": 0.25}

    def stage(y):
        scale = 2.0

        def prepare():
            def lookup(name):
                return y * scale * rates[name]

            return lookup("alpha") + lookup("gamma")

        return prepare()

    return stage(x)


def key_error():
    return _recorded(simulate, np.ones(4))


def internal_error():
    def sabotage(tracer, frame, instruction):
        if instruction.opname == "STORE_FAST":
            raise RuntimeError("injected fault")

    hooks.before_instruction.append(sabotage)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _recorded(outermost, np.ones(4))
    finally:
        hooks.before_instruction.remove(sabotage)


def nasty_text():
    def 関数(x):  # noqa: N802
        return x * 2.0  # </script><b id="injected">

    def quote(table, text):
        return 関数(table[NASTY]), text + "!"

    関数.__code__ = 関数.__code__.replace(co_name=NASTY, co_qualname=NASTY)
    return _recorded(quote, {NASTY: np.ones(3)}, NASTY)


def gaussian(x):
    return np.exp(-x * x) * 0.5 + x


def tuned():
    """An autotuned kernel, and a benchmark of it."""
    compiled = tracelab.jit(gaussian, autotune=True)
    compiled(np.linspace(0, 1, 50_000))
    tracelab.benchmark(compiled, np.linspace(0, 1, 50_000))
    return compiled.session


def non_latin():
    def 温度(値):  # noqa: N802, N803
        倍 = len("°→") + 値 * 2.0  # noqa: N806
        return 倍

    return _recorded(温度, np.ones(3))


def long_function(lines=400):
    body = "".join(f"    x = x {'*+-'[line % 3]} y\n" for line in range(lines))
    namespace = {}
    exec(compile(f"def long(x, y):\n{body}    return x", "<long>", "exec"), namespace)
    return _recorded(namespace["long"], np.ones(4), np.ones(4))


def make_simulation(rates):
    def run(x):
        def epoch(day):
            def stage(y):
                def rate():
                    return y * rates[day]

                return rate() + 1.0

            return stage(x)

        for day in range(1000):
            x = epoch(day)
        return x

    return run


def late_key_error():
    rates = {day: 0.5 for day in range(1000) if day != 700}
    return _recorded(make_simulation(rates), np.ones(4))


def evaporate(water, steps):
    total = 0.0
    for _ in range(steps):
        water = water - 0.001
        flow = np.sqrt(water)
        total += flow.mean()
    return total


def late_nan():
    """The well in the middle runs dry on trip 300."""
    y, x = np.mgrid[-12:13, -20:21]
    with np.errstate(all="ignore"):
        watched = tracelab.jit(evaporate, watch=True)
        return tracelab.explain(watched, 0.3005 + 0.002 * (x * x + y * y), 1000)


def squash(x, gain):
    return np.tanh(x * gain)


def thirty_layers(x):
    for gain in (1.25, 0.75, 1.5) * 10:
        x = squash(x, gain)
    return x


def repeated_helper():
    return _recorded(thirty_layers, np.linspace(0, 1, 1000), backend="numba")
