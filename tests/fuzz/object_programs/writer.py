"""Writes programs on containers, strings, objects, closures, generators and recursion.

Most expressions have the kind that their place asks for. A few do not, and raise or change a
variable's class late in the run. Each statement of a loop is in a `try`, or its caller is.
"""

import random

PRELUDE = """
import array, bisect, collections, copy, functools, heapq, math
LOG, COUNT, LIMIT = [], 0, 7
def note(error):
    entry, lines = error.__traceback__, []
    while entry:
        lines.append((entry.tb_frame.f_code.co_name, entry.tb_lineno))
        entry = entry.tb_next
    LOG.append((type(error).__name__, str(error), lines, type(error.__context__).__name__))
class Point:
    scale = 2
    def __init__(self, x, y=1): self.x = x; self.y = y
    def __add__(self, other):
        return Point(self.x + other.x, self.y) if isinstance(other, Point) else NotImplemented
    def __rmul__(self, k): return Point(k * self.x % 1000, y=k)
    def __lt__(self, other): return self.x < other.x
    def __getitem__(self, k): return self.y if k % 2 else self.x
    def __len__(self): return 2
    def __repr__(self): return f"{type(self).__name__}{vars(self)}"
    def size(self): return self.x * self.scale + self.y
    def plus(self, n): return self.x + n
    @property
    def first(self): return self.x
    @first.setter
    def first(self, value): self.x = value % 1000
class Child(Point):
    def __init__(self, x): super().__init__(x, 3); self.z = [x]
    def size(self): return super().size() - 1
class Slim:
    __slots__ = ("x", "y")
    def __init__(self, x): self.x, self.y = x, 0
    def size(self): return self.x
    def plus(self, n): return n - self.y
    def __repr__(self): return f"Slim({self.x}, {self.y})"
class Key:
    def __init__(self, x): self.x = x % 5
    def __hash__(self): LOG.append("hash"); return self.x % 3
    def __eq__(self, other): LOG.append("eq"); return type(other) is Key and other.x == self.x
    def __repr__(self): return f"Key({self.x})"
class Mortal:
    def __init__(self, x): self.x = x
    def __del__(self): LOG.append(("del", self.x))
    def __repr__(self): return "Mortal"
class Guard:
    def __enter__(self): LOG.append("in"); return 1
    def __exit__(self, kind, *_): LOG.append(kind and kind.__name__); return kind is KeyError
Pair = collections.namedtuple("Pair", "x y")
def walk(n, step=1):
    for k in range(n % 4):
        if k % 2: yield k * step
        yield n - k
def total(*values, start=0):
    for value in values: start += value
    return start
"""
START = """\
    i, j, x, s, t, p, m = n, 3, 0.5, "abc", (1, 2), Point(n), None
    row, table, seen, heap = [3, 1, 2, 500], {1: 2, "a": 3}, {1, (1, 2)}, [(0, 0)]
    queue, tally = collections.deque([1], maxlen=5), collections.Counter()
    numbers = array.array("h", [1, 2, 3])
"""
RESULT = "i, j, x, s, t, p, row, table, list(seen), heap, queue, tally, numbers"

# A capital letter after `$` asks for an int, a float, a test, a string, a key, an object, an
# iterable, a wide int or anything.
GRAMMAR = {
    "I": """i; j; n; k; 1; 7; 300; -2; LIMIT; COUNT; row[k % 4]; p.x; t[0]
        ($I + $I); ($I - $I); ($I * $I % 1009); ($I // $I); ($I % $I); ($I & $I); ($I ^ $I)
        ($I >> k % 5); (-$I); abs($I); len(row); len($S); len(table); len(p); row[$I % 5]; row[-1]
        table.get($K, $I); table[$K]; tally[$K]; min($I, $I); max($I, $I, 4); ord($S[0])
        ($I if $B else $I); ($I and $I); ($I or $I); int($F); round($F); $O.size(); $O.x; p.first
        p[$I]; sum($L); max($L, default=0); min($L, key=lambda v: v % 3, default=j)
        next(iter($L), 0); down($I % 5, $I); memo($I % 9); total($I, $I, start=$I); total(*t)
        ($W % 1000003); ($W & 255); ($W >> 60 & 63); divmod($I, 7)[1]; Pair($I, 2).x; max(queue)
        bisect.bisect(row, $I); row.index($I); ($B + $B); (lambda v, w=j: v + w + i)($I)
        ($I % 5) ** 2; $O.plus($O.size()); len({$K, $K}); {$K: $I, 1: 0}[1]; numbers[$I % 4]
        [[$I], row[:2]][k % 2][0]; len([Mortal(k), $A])""",
    "F": """x; 0.25; -1.5
        ($F + $I); ($F * $F % 100); ($I / $I); ($F / $F); ($F // 0.75); ($F - $F)
        abs($F); float($I)
        math.sqrt($F); math.sin($F); math.hypot($F, $I)
        ($F ** 2 % 9); max($F, $I); sum(v / 7 for v in $L)""",
    "B": """k % 2; k > 9; m is None; k % 3 == 0
        ($I < $I); ($I == $I); ($F >= $I); ($S == $S); ($S < $S); ($K in table); ($K not in seen)
        ($I in row); ($S[:1] in s); (s[0] in "aeb"); (not $A); ($B and $B); ($B or $B); ($O < p)
        any(v > $I for v in $L); all(v != j for v in $L); isinstance($A, (int, Point))
        (t == ($I, 2)); ($W > $W); ($O is p); (0 <= $I < 5); bool(row); ($A != $A)
        (math.nan if $B else $F) in (1, math.nan)""",
    "S": """s; "b"; "héé"; s[k % 3]
        ($S + $S)[:6]; $S[$I % 3:]; $S[::-1]; str($I); f'''{ $I}:{$F:.2f}'''; chr(97 + $I % 300)
        $S.upper(); "".join(c for c in $S if c != "b"); max($S, "a")""",
    "K": """k % 4; 1; "a"
        ($I % 6); $S[:1]; ($I % 3, $I % 2); (s[0], k % 2); Key($I); float(k % 3); ($B)
        None; $W % 2**62 % 3""",
    "O": """p
        Point($I); Point(x=$I, y=$I); Child($I); Slim($I); (p + $O); ($I * p); (p if $B else $O)""",
    "L": """row; t; range(k % 4)
        walk($I); walk($I, step=2); reversed(row); range($I % 5, -1, -2); ($I, $I, j); row[1:$I % 5]
        row[::-1]; [v + $I for v in $L]; (v * 2 for v in $L if $B); sorted($L); list($L)
        list(queue)
        sorted($L, key=lambda v: -v % 4); (a + b for a, b in zip($L, row)); tuple($L); b"ab"
        (a * b for a, b in enumerate($L, 1)); {v % 4: j for v in $L}; reversed(range(k % 3))""",
    "W": """(k * 6364136223846793005); 2**64; (i << 61)
        ($W * $I + $I); ($W ^ $W); ($W % 2**64 * 0xBF58476D1CE4E5B9); ($W - $W); ($W >> k % 70)
        ($I << k % 70); (-$W); ($W // 2**20); ($W & 2**64 - 1); ($W * $W)""",
    "A": """None; m
        $I; $F; $S; $O; $B; ($I, $S); [$I]; $W""",
}
STATEMENTS = """i = $I % 5000; j = $I % 9; j += 1; x = $F; s = $S + "abc"; s += $S[:1]
    t = ($I, $I); p = $O
    i, j = j, $I % 50; i, j = t; i, *_ = $L; m = $A; m = Mortal(k); Mortal(-k)
    LOG.append($A); LOG.append($W)
    row[$I % 4] = $I; row[k % 4] += 300; row.append($I); LOG.append(row.pop()); row[1:3] = [$I, $I]
    row.insert(1, $I); row.sort(); row.reverse(); del row[5:]; row[0], row[1] = row[1], row[0]
    table[$K] = $I; table[k % 3] = table.get(k % 3, 0) + 400; table.setdefault($K, $I)
    del table[$K]
    table.pop($K, None); tally[$K] += 1; seen.add($K); seen.discard($K)
    queue.append($I); queue.popleft()
    heapq.heappush(heap, ($I % 7, $F)); LOG.append(heapq.heappop(heap)); p.x = $I % 999; p.y += 300
    p.first = $I; p.extra = $F; del p.y; p.__dict__; COUNT = (COUNT + $I) % 999
    bump($I); assert $B, "no"
    LOG.append(len(table) + len(seen)); table[0] = Mortal(k); Point.scale = k // 12
    p = copy.copy(p); LOG.append(repr($O)); numbers[k % 3] = $I; m = [$A, $A]; row[:2] = row[1::-1]
    m = Mortal(k), Mortal(-k); del row[4:6]
    raise KeyError($I) if k % 5 == 0 else ValueError"""


def _options(text):
    return [[each.strip() for each in line.split(";")] for line in text.splitlines()]


_EXPRESSIONS = {
    kind: (rows[0], [each for row in rows[1:] for each in row])
    for kind, text in GRAMMAR.items()
    for rows in [_options(text)]
}
_STATEMENTS = [each for row in _options(STATEMENTS) for each in row]


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def fill(self, text, depth):
        first, *parts = text.split("$")
        return first + "".join(self.expression(part[0], depth) + part[1:] for part in parts)

    def expression(self, kind, depth):
        draw = self.random
        if draw.random() < 0.015:
            return f"({self.expression('A', 0)} if k == 17 else {self.expression(kind, 0)})"
        leaves, others = _EXPRESSIONS[kind]
        if depth <= 0 or draw.random() < 0.25:
            return f"({draw.choice(leaves)})"
        return self.fill(draw.choice(others), depth - 1)

    def block(self, count, depth, in_loop=False):
        return [line for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        draw = self.random

        def inner(head, loops=in_loop):
            body = self.block(draw.randint(1, 2), depth - 1, loops)
            return [self.fill(head, 2), *["    " + line for line in body]]

        choice = draw.random() if depth else 1
        if choice < 0.15:
            return inner("if $B:") + (inner("else:") if draw.random() < 0.5 else [])
        if choice < 0.27:
            sources = "list($L)[:4]", "walk($I)", "($I, $I)", "range($I % 3)", "t", "reversed(row)"
            return inner(f"for j in {draw.choice(sources)}:", True)
        if choice < 0.3:
            body = inner("try:")
            handler = inner(draw.choice(["finally:", "except LookupError:"]), False)
            # The traceback keeps what `m` held when the exception was raised.
            return body + [line.replace("  m = ", "  ") for line in handler]
        if choice < 0.32:
            return inner("with Guard():")
        if in_loop and draw.random() < 0.15:
            return [self.fill(f"if $B: {draw.choice(['break', 'continue'])}", 1)]
        return [self.fill(draw.choice(_STATEMENTS), 2)]


def write(seed):
    """The source of a module, whose `main(n)` is to be called."""
    writer = _Writer(seed)
    body = []
    for _ in range(writer.random.randint(2, 4)):
        lines = writer.statement(2, False)
        body += [
            "try:",
            *["    " + line for line in lines],
            "except Exception as e:",
            "    note(e)",
        ]
    helpers = [
        "def down(d, v):",
        f"    return v if d <= 0 else down(d - 1, v + d) + {writer.random.choice(['d', 'up(d)'])}",
        "def up(d): return down(d - 2, 1) // (d - 4)",
        "@functools.cache",
        "def memo(d): return d if d < 2 else memo(d - 1) + memo(d - 2)",
    ]
    closure = "def bump(v):\n        nonlocal i\n        i = (i + v) % 999"
    if not any("bump" in line for line in body):
        closure = "pass"
    loop = "\n".join("        " + line for line in body)
    return (
        f"{PRELUDE}\n" + "\n".join(helpers) + f"\ndef main(n):\n    global COUNT\n{START}"
        f"    {closure}\n    for k in range(24):\n{loop}\n    return {RESULT}\n"
    )
