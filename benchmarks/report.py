"""Turns results into Markdown tables and a chart."""

import math
import re
import statistics
from html import escape

from benchmarks.harness import MB

TITLES = {
    "tracelab": "tracelab",
    "other": "tracelab, other checkout",
    "eager": "tracelab, eager",
    "numba": "numba",
    "torch": "torch.compile",
    "pypy": "PyPy",
}
COLOURS = {"tracelab": "#0072b2", "eager": "#56b4e9", "numba": "#e69f00", "torch": "#999999"}


def duration(seconds):
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} µs"


def gain(record):
    """The speed-up over NumPy in the same run. A failure counts as 1x."""
    return 1.0 if "error" in record else record["baseline"] / record["time"]


def ratio(value):
    return f"{value:,.0f}x" if value >= 20 else f"{value:.{1 if value >= 2 else 2}f}x"


def cell(record):
    if "error" in record:
        kinds = {"wrong": "wrong", "over": "too slow"}
        return kinds.get(re.split("[: ]", record["error"])[0], "fails")
    return ratio(gain(record))


def _megabytes(record):
    return "-" if record.get("memory") is None else f"{record['memory'] / MB:,.1f}"


def table(header, rows):
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _present(suite):
    return [name for name in TITLES if any(name in case for case in suite.values())]


def summary(suite):
    rows = []
    for name in _present(suite):
        records = [case[name] for case in suite.values() if name in case]
        right = [record for record in records if "error" not in record]
        firsts = [record["first_call"] for record in right]
        rows.append(
            [
                TITLES[name],
                f"{len(right)} of {len(records)}",
                ratio(statistics.geometric_mean(map(gain, records))),
                sum(gain(record) < 0.9 for record in records),
                duration(statistics.median(firsts)) if firsts else "-",
                f"{max(record['limit'] for record in records)} s",
            ]
        )
    header = ["", "Right", "Geometric mean", "Under 0.9x", "Median first call", "Time limit"]
    return table(header, rows)


def details(suite):
    names, rows = _present(suite), []
    for title, case in suite.items():
        ours = case.get("tracelab", {})
        rows.append(
            [
                f"`{title}`",
                duration(case["numpy"]["time"]),
                *[cell(case[name]) if name in case else "-" for name in names],
                duration(ours["first_call"]) if "first_call" in ours else "-",
                f"{ours['native_ops']} of {ours['ops']}" if "ops" in ours else "-",
                ours.get("breaks", "-"),
                " / ".join(_megabytes(case.get(name, {})) for name in ["numpy", *names]),
            ]
        )
    columns = ["First call", "Native operations", "Breaks", "Peak MB, in column order"]
    return table(["Case", "NumPy", *[TITLES[name] for name in names], *columns], rows)


# What is measured, the records that it needs, and its figure.
_COSTS = [
    (
        "A cached call of `a * b + 1.0` on 8 elements",
        ["call"],
        lambda r: f"{duration(r['tracelab'])}, {r['tracelab'] / r['numpy']:.2f}x NumPy's time",
    ),
    (
        "Tracing 1,000 operations, with recording",
        ["tracing 1000"],
        lambda r: f"{duration(r['time'])}, {_megabytes(r)} MB",
    ),
    (
        'The same with `torch.compile(backend="eager")`',
        ["tracing torch", "tracing 1000"],
        lambda r, ours: f"{duration(r['time'])}, {r['time'] / ours['time']:.1f}x as long",
    ),
    (
        "Tracing 10,000 operations",
        ["tracing 10000", "tracing 1000"],
        lambda r, few: (
            f"{r['time'] / few['time']:.1f}x the time, "
            f"{r['memory'] / few['memory']:.1f}x the memory"
        ),
    ),
    (
        "First call of `diffuse`, imports aside: empty disk cache, then a second process",
        ["cold start", "warm start"],
        lambda cold, warm: f"{duration(cold['time'])}, then {duration(warm['time'])}",
    ),
    (
        "Growth of resident memory over cached calls",
        ["many calls"],
        lambda r: f"{r['growth'] / MB:.2f} MB in {r['calls']:,} calls",
    ),
    (
        "Growth of resident memory over redefinitions, each with a new kernel",
        ["redefinitions"],
        lambda r: f"{r['growth'] / MB:.1f} MB in {r['count']}",
    ),
]


def costs(records):
    measured = {name: record for name, record in records.items() if "error" not in record}
    rows = [
        [title, figure(*[measured[name] for name in needs])]
        for title, needs, figure in _COSTS
        if all(name in measured for name in needs)
    ]
    return table(["Cost", "Measured"], rows)


def chart(suite):
    """An SVG dot plot of the speed-ups, on a logarithmic axis. A failure has no dot."""
    names = _present(suite)
    rows = sorted(suite.items(), key=lambda row: -gain(row[1][names[0]]))
    gains = [gain(case[name]) for _, case in rows for name in names if name in case]
    low, high = math.floor(math.log10(min(*gains, 0.5))), math.ceil(math.log10(max(*gains, 2)))
    left, right, top, pitch = 180, 730, 56, 14
    bottom = top + pitch * len(rows)

    def x(value):
        return round(left + (right - left) * (math.log10(value) - low) / (high - low), 1)

    def text(at, y, anchor, words):
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    def line(x1, y1, x2, y2, colour):
        return f'<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}"/>'

    def dot(at, y, name):
        return f'<circle cx="{at}" cy="{y}" r="4" fill="{COLOURS[name]}"/>'

    marks = ['<rect width="100%" height="100%" fill="white"/>']
    marks.append(text(left - 10, 20, "end", "Speed-up over NumPy"))
    for position, name in enumerate(names):
        at = left + 20 + 120 * position
        marks += [dot(at, 16, name), text(at + 9, 20, "start", TITLES[name])]
    for power in range(low, high + 1):
        at = x(10**power)
        marks.append(line(at, top - 8, at, bottom, "#ddd" if power else "#333"))
        marks.append(text(at, top - 13, "middle", f"{10**power:g}x"))
    for position, (title, case) in enumerate(rows):
        y = top + pitch * position
        marks += [line(left, y, right, y, "#f2f2f2"), text(left - 10, y + 4, "end", title)]
        right_ones = [name for name in names if name in case and "error" not in case[name]]
        marks += [dot(x(gain(case[name])), y, name) for name in reversed(right_ones)]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {right + 30} {bottom + 8}"'
    return "\n".join([f'{head} font-family="sans-serif" font-size="11">', *marks, "</svg>\n"])
