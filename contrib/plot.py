#!/usr/bin/env python3
"""Plots latency and bandwidth by size, with a pair of panels for each collective.

A file is the CSV or JSON of `tutti bench`, or a table that compares libraries: a header
"collective bytes NAME...", and a row of times in microseconds for each collective and size.
"""

import argparse
import csv
import json
import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

try:
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine
    from matplotlib.lines import Line2D
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, NullLocator
except ModuleNotFoundError:
    sys.exit("plot.py needs Matplotlib: pip install matplotlib")

# Okabe and Ito's colours, which people with colour blindness tell apart too.
COLOURS = ["#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
MARKERS = "os^vDPX*"
MOST_LINES = 24
TRAITS = {"ranks": "{} ranks", "datatype": "{}", "op": "{}", "root": "root {}", "memory": "{}"}


@dataclass(frozen=True)
class Point:
    collective: str
    line: tuple[str, ...]  # the name, and then each trait or ""
    size: int
    time: float
    bus_bandwidth: float | None = None


def number(record: Mapping[str, object], field: str) -> float:
    if field not in record:
        raise ValueError(f'there is no field "{field}"; `tutti bench --csv` writes what this reads')
    try:
        value = float(str(record[field]))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise ValueError(f'{field} is "{record[field]}", and not a number like 1234.5')
    return value


def bench_points(records: Iterable[Mapping[str, object]], name: str) -> Iterator[Point]:
    for raw in records:
        record = {
            str(key).strip().lower(): "" if value is None else str(value).strip().lower()
            for key, value in raw.items()
        }
        if not any(record.values()):
            continue
        size, time = int(number(record, "bytes")), number(record, "time_us")
        if record.get("wrong") and number(record, "wrong"):
            raise ValueError(f"the results at {size} bytes were wrong")
        traits = [
            form.format(record[key]) if record.get(key) else "" for key, form in TRAITS.items()
        ]
        place = "in place" if record.get("in_place") in ("true", "1") else ""
        bandwidth = number(record, "busbw_gb_s")
        yield Point(record["collective"], (name, *traits, place), size, time, bandwidth)


def table_points(rows: list[list[str]], suffix: str) -> Iterator[Point]:
    """Lines of another shape, such as a summary, are left out, and so is a column named "lead"."""
    header = rows[0]
    if any(row[:2] == header[:2] for row in rows[1:]):
        raise ValueError("it holds several tables; give each a file of its own")
    for row in rows[1:]:
        if len(row) < 2 or not row[1].isdigit():
            continue
        if len(row) != len(header):
            raise ValueError(f'"{" ".join(row)}" does not have {len(header)} columns')
        for name in header[2:]:
            if name != "lead":
                time = number(dict(zip(header, row, strict=True)), name)
                yield Point(row[0], (name + suffix, *[""] * (len(TRAITS) + 1)), int(row[1]), time)


def read_points(path: Path, name: str, alone: bool) -> list[Point]:
    text = path.read_text(encoding="utf-8-sig")
    if text.lstrip().startswith("{"):
        return list(bench_points(json.loads(text)["results"], name))
    lines = [line for line in text.splitlines() if line.strip()]
    rows = [line.lower().split() for line in lines]
    for start, row in enumerate(rows):
        if row[:2] == ["collective", "bytes"]:
            return list(table_points(rows[start:], "" if alone else f", {name}"))
    return list(bench_points(csv.DictReader(lines, skipinitialspace=True), name))


def read_argument(argument: str, alone: bool) -> list[Point]:
    name, _, rest = argument.partition("=")
    path = Path(rest if rest and not Path(argument).exists() else argument)
    try:
        label = path.stem if path == Path(argument) else name
        points = read_points(path.expanduser(), label, alone)
    except KeyError as error:
        sys.exit(f"plot.py: {path}: there is no field {error}")
    except (OSError, ValueError, TypeError, AttributeError, csv.Error) as error:
        sys.exit(f"plot.py: {path}: {error}")
    return points or sys.exit(f"plot.py: {path}: it holds no results")


def label_lines(points: list[Point]) -> dict[tuple[str, ...], str]:
    """A label has the file's name, and the traits in which one collective's lines differ."""
    values: dict[tuple[str, int], set[str]] = defaultdict(set)
    for point in points:
        for index, trait in enumerate(point.line):
            values[point.collective, index].add(trait)
    telling = sorted({0} | {index for (_, index), seen in values.items() if len(seen) > 1})
    return {p.line: ", ".join(p.line[i] for i in telling if p.line[i]) for p in points}


def size_text(size: float, _position: object = None) -> str:
    unit = min(int(math.log2(max(size, 1))) // 10, 3)
    return f"{size / 1024**unit:g} {['B', 'KiB', 'MiB', 'GiB'][unit]}"


def dress(axes: Axes, title: str, unit: str, sizes: list[int]) -> None:
    low, high = math.floor(math.log2(min(sizes))), math.ceil(math.log2(max(sizes)))
    ticks = [2**power for power in range(low, high + 1, (high - low) // 7 + 1)]
    axes.set(title=title, ylabel=unit, xscale="log")
    axes.set_xticks(sorted(set(sizes)) if len(set(sizes)) <= 7 else ticks)
    axes.xaxis.set_major_formatter(FuncFormatter(size_text))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)


def scale_times(axes: Axes) -> None:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    if high < 100 * low:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda time, _: f"{time:,.10g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def draw_line(latency: Axes, bandwidth: Axes, points: list[Point], bus: bool, style: int) -> Line2D:
    """Where a size was measured several times, its median counts."""
    at_size: dict[int, list[Point]] = defaultdict(list)
    for point in points:
        at_size[point.size].append(point)
    sizes = sorted(at_size)
    times = [median(point.time for point in at_size[size]) for size in sizes]
    rates = [
        median(point.bus_bandwidth or 0 for point in at_size[size]) if bus else size / time / 1000
        for size, time in zip(sizes, times, strict=True)
    ]
    for axes, values in (bandwidth, rates), (latency, times):
        (line,) = axes.plot(
            sizes,
            values,
            color=COLOURS[style % len(COLOURS)],
            marker=MARKERS[style % len(MARKERS)],
            markersize=4,
            linewidth=1.3 if style else 2.2,
            zorder=2 if style else 3,
        )
    return line


def draw(points: list[Point], title: str) -> Figure:
    labels = label_lines(points)
    order = sorted(dict.fromkeys(labels.values()), key=lambda name: not name.startswith("tutti"))
    if len(order) > MOST_LINES:
        sys.exit(f"plot.py: that makes {len(order)} lines, and the limit is {MOST_LINES}")
    collectives = list(dict.fromkeys(point.collective for point in points))
    bus = all(point.bus_bandwidth for point in points)
    figure = Figure(
        figsize=(11, 0.7 + 3 * len(collectives)), layout=ConstrainedLayoutEngine(h_pad=0.1)
    )
    handles = {}
    for row, collective in enumerate(collectives):
        latency, bandwidth = (figure.add_subplot(len(collectives), 2, 2 * row + i) for i in (1, 2))
        own = [point for point in points if point.collective == collective]
        for style, label in enumerate(order):
            if line := [point for point in own if labels[point.line] == label]:
                handles[label] = draw_line(latency, bandwidth, line, bus, style)
        sizes = [point.size for point in own]
        dress(latency, f"{collective}: time of a call", "µs", sizes)
        dress(
            bandwidth,
            f"{collective}: {'bus bandwidth' if bus else 'size over time'}",
            "GB/s",
            sizes,
        )
        scale_times(latency)
        bandwidth.set_ylim(bottom=0)
    shown = [handles[label] for label in order]
    figure.legend(shown, order, loc="outside lower center", ncols=min(len(order), 6), frameon=False)
    if title:
        figure.suptitle(title)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", metavar="[LABEL=]FILE")
    parser.add_argument("-o", "--output", type=Path, required=True, help="an .svg, .png or .pdf")
    parser.add_argument("--collectives", default="", help="only these, with commas between them")
    parser.add_argument("--in-place", action="store_true", help="also the in-place calls")
    parser.add_argument("--title", default="")
    options = parser.parse_args()

    wanted = options.collectives.lower().replace(",", " ").split()
    points = [
        point
        for argument in options.files
        for point in read_argument(argument, alone=len(options.files) == 1)
        if point.size > 0 and point.time > 0
        if (options.in_place or not point.line[-1]) and (not wanted or point.collective in wanted)
    ]
    missing = sorted(set(wanted) - {point.collective for point in points})
    if missing or not points:
        sys.exit(f"plot.py: the files have no sizes to plot for {', '.join(missing) or 'any call'}")
    if options.output.suffix.lower() not in (".svg", ".png", ".pdf"):
        parser.error("the output's name ends in .svg, .png or .pdf")
    # Labels stay plain text, and the same data gives the same SVG.
    matplotlib.rcParams["text.parse_math"] = False
    matplotlib.rcParams["svg.fonttype"] = "none"
    matplotlib.rcParams["svg.hashsalt"] = "tutti"
    undated = {"Date": None} if options.output.suffix.lower() == ".svg" else None
    try:
        draw(points, options.title).savefig(options.output.expanduser(), metadata=undated)
    except OSError as error:
        sys.exit(f"plot.py: {error}")


if __name__ == "__main__":
    main()
