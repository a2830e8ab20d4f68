"""The graph breaks that the tracer itself causes. The library rules declare their own."""

from tracelab.breaks import BreakKind, Case

_WHOLE = "def f(x):\n    y = x * 2.0\n    return y + 1.0\n"

EXPLICIT = BreakKind(
    code="TL001",
    title="Explicit break",
    reason="`tracelab.graph_break()` was called",
    hint="Remove the call to get one graph.",
    before="def f(x):\n    y = x * 2.0\n    tracelab.graph_break()\n    return y + 1.0\n",
    after=_WHOLE,
)
STEP_UNSUPPORTED = BreakKind(
    code="TL002",
    title="Rest of the frame runs plainly",
    reason="`tracelab.step_unsupported()` was called",
    hint="Remove the call to trace the rest of this function.",
    before="def f(x):\n    y = x * 2.0\n    tracelab.step_unsupported()\n    return y + 1.0\n",
    after=_WHOLE,
)
DISABLED = BreakKind(
    code="TL003",
    title="Disabled function",
    reason="`{name}` is wrapped in `tracelab.disable`",
    hint="Remove `disable` to let the function be inlined.",
    before="@tracelab.disable\ndef g(x):\n    return x * 2.0\n\ndef f(x):\n    return g(x) + 1.0\n",
    after="def g(x):\n    return x * 2.0\n\ndef f(x):\n    return g(x) + 1.0\n",
)
OPAQUE_CALL = BreakKind(
    code="TL010",
    title="Call to compiled code",
    reason="`{name}` is compiled code, and the tracer has no rule for this call",
    hint="Call it before or after the numeric work, and pass its result in.",
    before="import zlib\n\ndef f(x):\n    return x * zlib.crc32(b'run 1')\n",
    after="import zlib\nKEY = zlib.crc32(b'run 1')\n\ndef f(x):\n    return x * KEY\n",
)
LIBRARY_CALL = BreakKind(
    code="TL011",
    title="Call into a library",
    reason="`{name}` belongs to `{package}`, whose code is not inlined",
    hint="Call it before or after the numeric work, and pass its result in.",
    before="import json\n\ndef f(x):\n    return x * json.loads('2.5')\n",
    after="import json\nGAIN = json.loads('2.5')\n\ndef f(x):\n    return x * GAIN\n",
)
OUTPUT = BreakKind(
    code="TL012",
    title="Input or output",
    reason="`{name}` talks to the outside world, so Python must run it at this point",
    hint="Return the value and print it afterwards, or print only on some trips of a loop.",
    before="def f(x):\n    y = x * 2.0\n    print(y.sum())\n    return y + 1.0\n",
    after="def f(x):\n    y = x * 2.0\n    return y + 1.0, y.sum()\n",
)
FRAME_ACCESS = BreakKind(
    code="TL013",
    title="Access to the running frame",
    reason="`{name}` needs a real frame",
    hint="Name the variables that you need.",
    before="def f(x):\n    y = x * 2.0\n    return eval('y + 1.0')\n",
    after=_WHOLE,
)
DATA_DEPENDENT = BreakKind(
    code="TL020",
    title="Python needs a computed value",
    reason="Python needs the value of this {what}, which is known only at run time",
    hint="Keep the data in arrays: index an array rather than a dict or a list of objects.",
    before="def f(x):\n    return x * {0: 0.5 * x, 1: 2.0 * x}[int(x.sum() > 0)]\n",
    after="def f(x):\n    return x * np.array([0.5 * x, 2.0 * x])[int(x.sum() > 0)]\n",
    cases=(
        Case(
            r"\nitem: ",
            "Only an array can be indexed by a number that changes at run time. Make"
            " {subject:the container} an array, allocated before the loop if one fills it.",
            before=(
                "def f(x):\n    seen = {}\n    for i in range(2000):\n        seen[i] = x[0] * i\n"
                "    return x * seen[1999]\n"
            ),
            after=(
                "def f(x):\n    seen = np.empty(2000)\n    for i in range(2000):\n"
                "        seen[i] = x[0] * i\n    return x * seen[1999]\n"
            ),
        ),
    ),
)
BRANCH = BreakKind(
    code="TL021",
    title="Branch that cannot be merged",
    reason="this branch depends on array data, and {why}",
    hint="Let both arms assign to the same variables, or select with a mask or `np.where`.",
    before=(
        "def f(x):\n    kept = []\n    if x.sum() > 0:\n        kept.append(x)\n"
        "    return sum(kept, x)\n"
    ),
    after=(
        "def f(x):\n    total = x\n    if x.sum() > 0:\n        total = x + x\n    return total\n"
    ),
)
LOOP = BreakKind(
    code="TL022",
    title="Loop that cannot be rolled",
    reason="this loop is too long to unroll, and {why}",
    hint="Keep the items of {subject:what it goes over} in an array, and loop over that.",
    before=(
        "ROWS = [np.ones(4)] * 2000\n\n"
        "def f(x):\n    for row in ROWS:\n        x = x * 0.5 + row\n    return x\n"
    ),
    after=(
        "ROWS = np.ones((2000, 4))\n\n"
        "def f(x):\n    for row in ROWS:\n        x = x * 0.5 + row\n    return x\n"
    ),
    cases=(
        Case(
            "Python needs the value of a variable",
            "Index arrays with the variable that changes, rather than dicts, strings or tuples.",
        ),
        Case(
            r"\A(?!.*not over a range)",
            "Let each variable keep its type and shape from trip to trip, and fill arrays that are"
            " allocated before the loop.",
        ),
    ),
)
ITERATOR = BreakKind(
    code="TL023",
    title="Iterator from outside",
    reason="the state of this `{name}` cannot be seen from outside",
    hint="Pass a list, a range or an array instead of {subject:an iterator}.",
    before=(
        "import itertools\nGAIN = itertools.repeat(2.0)\n\ndef f(x):\n    return x * next(GAIN)\n"
    ),
    after="GAINS = [2.0]\n\ndef f(x):\n    return x * GAINS[0]\n",
)
LARGE_CONTAINER = BreakKind(
    code="TL024",
    title="Large or growing container",
    reason="this {name} {why}",
    hint="Use an array for {subject:many numbers}, allocated before any loop that fills it.",
    before="DATA = [0.5] * 5000\n\ndef f(x):\n    return x * sorted(DATA)[9]\n",
    after="DATA = np.full(5000, 0.5)\n\ndef f(x):\n    return x * np.sort(DATA)[9]\n",
)
SHARED_STATE = BreakKind(
    code="TL025",
    title="State shared with a thread or signal handler",
    reason="this loop reads `{name}`, {why}",
    hint="If nothing else is meant to change it, let the loop read a local variable.",
    before=(
        "def f(x):\n    global running\n    running = True\n"
        "    while running and x.max() > 1.0:\n        x = x * 0.5\n    return x\n"
    ),
    after=(
        "def f(x):\n    running = True\n"
        "    while running and x.max() > 1.0:\n        x = x * 0.5\n    return x\n"
    ),
)
_LARGE_LOOP = (
    "def f(x):\n    for step in range(100):\n        for shift in (1, 2, 3) * 4:\n"
    "            x = np.tanh(x * 0.5 + shift)\n"
)
LOOP_ENTRY = BreakKind(
    code="TL026",
    title="Start of a large loop with a break",
    reason="this loop is entered again after a break inside it, so it is a graph of its own",
    hint="Its body is then compiled only once. This goes away with the break inside the loop.",
    before=_LARGE_LOOP + "        if step % 50 == 49:\n            print(end='')\n    return x\n",
    after=_LARGE_LOOP + "    return x\n",
)
FEATURE = BreakKind(
    code="TL030",
    title="Language feature",
    reason="{feature} is not traced",
    hint="Move it out of the compiled function, or use a plainer form.",
    before=(
        "def f(x):\n    try:\n        raise ValueError\n    except* ValueError:\n"
        "        x = x + 1.0\n    return x\n"
    ),
    after=(
        "def f(x):\n    try:\n        raise ValueError\n    except ValueError:\n"
        "        x = x + 1.0\n    return x\n"
    ),
)
OPERATION = BreakKind(
    code="TL031",
    title="Operation on an object",
    reason="the tracer has no model of {what}",
    hint="Read what you need from the object beforehand, and pass that in.",
    before=(
        "import threading\nLOCAL = threading.local()\nLOCAL.gain = 2.0\n\n"
        "def f(x):\n    return x * LOCAL.gain\n"
    ),
    after="GAIN = 2.0\n\ndef f(x):\n    return x * GAIN\n",
)
GENERATOR = BreakKind(
    code="TL032",
    title="Generator or lazy iterator that must be real",
    reason="`{name}` cannot be inlined: {why}",
    hint="Consume it inside the function, for instance into a list, with no break in between.",
    before="def f(x):\n    return map(abs, (x, -x))\n",
    after="def f(x):\n    return list(map(abs, (x, -x)))\n",
)
IMPORT = BreakKind(
    code="TL033",
    title="First import",
    reason="importing `{name}` may run its code",
    hint="Import it at the top of the module or cell.",
    before=(
        "def f(x):\n    try:\n        import an_optional_plugin\n    except ImportError:\n"
        "        return x * 2.0\n"
    ),
    after=(
        "try:\n    import an_optional_plugin\nexcept ImportError:\n    pass\n\n"
        "def f(x):\n    return x * 2.0\n"
    ),
)
CLASS = BreakKind(
    code="TL034",
    title="Class with hooks",
    reason="`{name}` {why}",
    hint="Define the class, or create the object, outside the compiled function.",
    before=(
        "import enum\n\ndef f(x):\n    class Gain(enum.Enum):\n        HIGH = 2\n"
        "    return x * Gain.HIGH.value\n"
    ),
    after=(
        "import enum\n\nclass Gain(enum.Enum):\n    HIGH = 2\n\n"
        "def f(x):\n    return x * Gain.HIGH.value\n"
    ),
)
BUDGET = BreakKind(
    code="TL040",
    title="Trace too long or too deep",
    reason="tracing stopped after {what}, so the call has no graph",
    hint="Turn deep recursion into a loop, which is traced once however often it runs.",
    before=(
        "def g(x, n):\n    return g(x + 1.0, n - 1) if n else x\n\n"
        "def f(x):\n    return g(x, 300)\n"
    ),
    after="def f(x):\n    for _ in range(300):\n        x = x + 1.0\n    return x\n",
    cases=(
        Case(
            "breaks in its loops",
            "Tracing goes on again after each break in a loop. Move them out of the inner loops.",
        ),
        Case(
            r"\A(?!.*(nested calls|recursi))",
            "Loops over lists, tuples and dicts are traced trip by trip. Loop over a range or an"
            " array instead, or compile only the function that does the numeric work.",
        ),
    ),
)
RECURSION = BreakKind(
    code="TL041",
    title="Recursion that depends on data",
    reason="`{name}` calls itself under a condition that depends on array data",
    hint="Write it as a `while` loop, with an array for a stack if it calls itself twice.",
    before="def f(x):\n    return f(x * 0.5) if x.max() > 1.0 else x\n",
    after="def f(x):\n    while x.max() > 1.0:\n        x = x * 0.5\n    return x\n",
)
CONTROL_FLOW = BreakKind(
    code="TL042",
    title="Misuse of `cond` or `while_loop`",
    reason="{why}",
    hint="Let the functions return the same structure, dtype and shape, and change nothing.",
    before="def f(x):\n    return tracelab.cond(x.sum() > 0, lambda: x, lambda: (x, x))\n",
    after="def f(x):\n    return tracelab.cond(x.sum() > 0, lambda: x, lambda: -x)\n",
)
