"""`check=True` and reproducers, against a back end that is made to get one operation wrong."""

import contextlib
import inspect
import runpy

import numpy as np
import pytest

import tracelab
from tracelab.backend import elements


@contextlib.contextmanager
def faulty(ufunc, instead=None):
    """Kernels compute `instead` in place of `ufunc` or, without one, cannot be compiled."""
    emit = elements.emit

    def wrong(builder, op, attrs, *args, **kwargs):
        if attrs.get("ufunc") is ufunc:
            if instead is None:
                raise NotImplementedError("no such instruction")
            attrs = {**attrs, "ufunc": instead}
        return emit(builder, op, attrs, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(elements, "emit", wrong)
        yield


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, line in enumerate(lines) if text in line)


def straight(x, y):
    a = np.sqrt(x) * 3.0
    b = np.fmax(a, y[::-1])
    return (b + x).sum()


def looping(x, y):
    for i in range(20):
        x += 0.5
        if i == 13:
            x[1:] = np.fmin(x[1:], y[:-1]) * 2.0
        y -= 0.25
    return x


def arguments():
    return np.linspace(1, 2, 1001), np.linspace(2, 6, 1001)


@pytest.mark.parametrize(
    ("function", "ufunc", "instead"), [(straight, np.fmax, np.add), (looping, np.fmin, np.add)]
)
def test_the_operation_and_its_line_are_named(function, ufunc, instead, tmp_path, monkeypatch):
    monkeypatch.setattr(tracelab.config, "suppress_errors", True)
    compiled = tracelab.jit(function, check=True, cache=False)
    place = rf"`{ufunc.__name__}` \(.*test_checking.py, line {line_of(function, ufunc.__name__)}\)"
    with faulty(ufunc, instead):
        with pytest.warns(RuntimeWarning, match=f"differs from NumPy: .* first at {place}"):
            result = compiled(*arguments())
        np.testing.assert_array_equal(result, function(*arguments()))
        script = compiled.session.reproducer(tmp_path / "fault.py")
        assert f"np.{ufunc.__name__}(" in script
        assert "sqrt" not in script
        assert "for " not in script
        assert len(script) < 2000
        with pytest.raises(tracelab.InternalError, match="differs from NumPy"):
            runpy.run_path(str(tmp_path / "fault.py"))


def test_a_kernel_that_cannot_be_compiled_gets_a_reproducer(tmp_path, monkeypatch):
    def shifted(x, y):
        return np.copysign(x * 2.0 + 1.0, y) - x

    monkeypatch.setattr(tracelab.config, "suppress_errors", True)
    compiled = tracelab.jit(shifted, cache=False)
    with faulty(np.copysign):
        np.testing.assert_array_equal(compiled(*arguments()), shifted(*arguments()))
        assert "first at `copysign`" in compiled.session.reproducer(tmp_path / "fault.py")
        with pytest.raises(tracelab.InternalError, match="no such instruction"):
            runpy.run_path(str(tmp_path / "fault.py"))
    assert runpy.run_path(str(tmp_path / "fault.py"))["compiled"].session.graphs.native_ops.all()


def test_right_kernels_pass_and_effects_happen_once():
    def noisy(x, rng):
        unused = np.empty(len(x))
        unused[:3] = 1.0
        for _ in range(3):
            x += np.exp(rng.normal(size=len(x)))
        return (x - x.mean()).sum(), unused[:3]

    compiled = tracelab.jit(noisy, check=True)
    ours, theirs = np.ones(500), np.ones(500)
    compiled(ours, np.random.default_rng(0))
    noisy(theirs, np.random.default_rng(0))
    np.testing.assert_allclose(ours, theirs)
    assert compiled.session.graphs.native_ops.sum() > 0
    with pytest.raises(tracelab.TracelabError, match="nothing to reproduce"):
        compiled.session.reproducer()
