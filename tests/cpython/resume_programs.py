"""Programs that between them use most opcodes. Each takes a list, and logs its effects there."""

import contextlib
import dataclasses
import sys

counter = 0


class Manager:
    def __init__(self, log, swallow=False):
        self.log, self.swallow = log, swallow

    def __enter__(self):
        self.log.append("enter")
        return self

    def __exit__(self, kind, error, traceback):
        self.log.append(("exit", kind, repr(sys.exception())))
        return self.swallow


class Vague:
    """Compares to something that is true, but is not a bool."""

    def __lt__(self, other):
        return [other]


@dataclasses.dataclass
class Point:
    x: int
    y: int


def arithmetic(log):
    a, b = 7, 3
    a += b * 2 - -b + (+a) // 2 % 5
    items = [1, 2, 3, 4, 5]
    items[1:3] = items[::2]
    del items[0]
    log.append((~a, a < b < 10, a is b, b not in items, a and b, 0 or b, not a < b))
    log.append((not not Vague() < 1, 1 if Vague() < 1 else 2, a is None))  # noqa: SIM208
    return f"{a!r:>{b}} {items[1:]} {b:03d} {log!s}"


def containers(log):
    first, *rest, last = range(5)
    mapping = {"a": first, "b": last, **{"c": rest}}
    log.append(({*rest, 9}, (*rest, last), [*mapping], {first: last}))
    return dict(*[[("k", 1)]], **mapping, z=sorted(rest, key=abs, reverse=True)), max(*rest)


def loops(log):
    total = 0
    for i in range(4):
        for j in iter(range(i)):
            if j == 2:
                break
            total += j
        else:
            log.append(i)
    while total < 9 and log:
        total += 1
        if total % 2:
            continue
        log.append(total)
    return total


def long_jumps_source():
    lines = ["def long_jumps(log):", " n = 0", " for i in range(2):", "  try:"]
    lines += [f"   v{k} = n = n + {1000 + k}" for k in range(270)]
    return "\n".join([*lines, "   1 / i", "  except Exception: log.append(v269)", " return n"])


def comprehensions(log):
    x, scale = "outer", 2
    log.append([x * scale for x in range(3) if x])
    log.append({k: [lambda: k for _ in "a"][0]() for k in "ab"})  # noqa: B023, RUF015
    with contextlib.suppress(ZeroDivisionError):
        log.append([1 / y for y in (1, 0)])
    return x, {z for z in "aa"}, any(v > scale for v in range(5)), sorted(locals())  # noqa: C416


def closures(log):
    count = 0

    def bump(step: int = 1, *, twice=False) -> int:
        nonlocal count
        count += step * (1 + twice)
        return count

    bump(), bump(2, twice=True)
    log = [*log, (lambda: log)() is log]
    shown = {name: value for name, value in locals().items() if name != "bump"}
    del count
    try:
        return count
    except NameError as error:
        return shown, str(error)


def unbound(log):
    if not log:
        value = 1
        del value
    return value


def handlers(log):
    for key in (0, 1, 2):
        try:
            try:
                log.append({0: 1, 1: 0}[key] ** -1)
            except KeyError as error:
                raise ValueError(key) from error
            finally:
                log.append(repr(sys.exception()))
        except (ValueError, ZeroDivisionError) as error:
            log.append((repr(error), repr(error.__context__), error.__traceback__.tb_lineno))
            continue
    try:
        assert not log, "full"
    except AssertionError:
        raise


def managers(log):
    with Manager(log), Manager(log, swallow=True) as inner:
        raise KeyError(inner.swallow)
    for _ in range(2):
        with Manager(log):
            break
    with Manager(log):
        return [][0]


def groups(log):
    try:
        raise ExceptionGroup("both", [KeyError(1), ValueError(2)])
    except* KeyError as group:
        log.append(repr(group))


def patterns(log):
    for subject in ([1, 2, 3], {"k": 1, "r": 2}, Point(0, 5), None):
        match subject:
            case [first, *rest]:
                log.append((first, rest))
            case {"k": value, **rest}:
                log.append((value, rest))
            case Point(0, y=y):
                log.append(y)
            case None:
                log.append("none")


def classes(log):
    global counter
    from os import path

    class Local(Manager):
        size = len(log)

    counter = 5
    made = Local(log)
    made.extra = counter
    del made.swallow, counter
    return sorted(vars(made)), made.size, path.__name__


class Derived(list):
    def method(self):
        super().append(1)
        keep = lambda: self  # noqa: E731
        alias = super
        return alias().__len__(), super(Derived, keep()).copy(), super().__len__()

    def no_arguments():
        return super()


def frames(log):
    frame = sys._getframe()
    log.append((frame.f_code.co_qualname, frame.f_code.co_filename, frame.f_globals is globals()))
    del frame
    return (lambda: sys._getframe(1).f_lineno)(), dict(sys._getframe().f_locals)


def lifetimes(log):
    class Mortal:
        def __del__(self):
            log.append("freed")

    mortal = Mortal()
    log.append("made")
    del mortal
    Mortal()
    log.append("end")


def inner_generator(log):
    try:
        log.append((yield "inner"))
    except KeyError:
        return "caught"
    finally:
        log.append("inner closed")
    return "finished"


def generator(log):
    shared = 0
    for i in range(2):
        shared += (yield (lambda: shared)() + i) or 0
    try:
        raise ValueError("own")
    except ValueError:
        yield "handling"
        log.append(repr(sys.exception()))
    with Manager(log):
        log.append((yield from inner_generator(log)))
    log.append(str((yield "last")))
    return shared


exec(long_jumps_source())

FUNCTIONS = [
    *(arithmetic, containers, loops, comprehensions, closures, unbound, handlers, managers),
    *(groups, patterns, classes, Derived.method, Derived.no_arguments, frames, lifetimes),
]
