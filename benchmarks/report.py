"""A run's results as JSON, as Markdown and as a plot."""

import dataclasses
import json
import os
import platform
import re
import statistics
from pathlib import Path

import matplotlib
import psutil
from matplotlib.figure import Figure

from benchmarks.burst import RATE, RATE_WITH_EVENTS
from benchmarks.measure import Options, Results, Target
from benchmarks.measures import MEASURES, packing
from berth_cli.sandbox import DEFAULT_VERSION

_COLOURS = {"berth": "#1f6fb2", "release": "#9cc3e4", "kube-scheduler": "#e08a1e", "ceiling": "#b5b5b5"}


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}, "
        f"Kubernetes {DEFAULT_VERSION}"
    )


def write_json(path: Path, options: Options, measured: dict[str, Results], failures: list[str]) -> None:
    measures = {
        name: [
            {"case": case, "subject": subject, "rounds": row} for (case, subject), row in results.rows.items()
        ]
        for name, results in measured.items()
    }
    document = {"machine": machine(), "options": dataclasses.asdict(options), "measures": measures}
    path.write_text(json.dumps(document | {"failures": failures}, indent=2, default=str) + "\n")


def markdown(options: Options, measured: dict[str, Results], failures: list[str]) -> str:
    parts = [
        f"{machine()}. {options.nodes:,} nodes, {options.pods:,} pods. "
        f"The release is {options.release}. "
        f"Median (and range) of {options.rounds} round{'s' * (options.rounds > 1)}."
    ]
    for name, results in measured.items():
        parts.append(f"## {name}: {MEASURES[name].summary}")
        if not MEASURES[name].is_timed:
            parts.append(f"One round, on the trace's nodes and pods. Seeds: {options.seeds}.")
        figures = list(dict.fromkeys(figure for row in results.rows.values() for figure in row))
        rows = [
            [*key, *(_spread(row.get(figure), name) for figure in figures)]
            for key, row in results.rows.items()
        ]
        parts.append(_table(["case", "subject", *figures], rows))
        if judged := [
            _judged(each, name) for each in MEASURES[name].targets(results) if each.value is not None
        ]:
            parts.append(_table(["target", "wanted", "measured", "met"], judged))
    if failures:
        parts += ["## Failed trials", "\n".join(f"- {failure}" for failure in failures)]
    return "\n\n".join(parts) + "\n"


def plot_throughput(path: Path, results: Results) -> None:
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    subjects = list(dict.fromkeys(subject for _, subject in results.rows))
    width = 0.8 / len(subjects)
    for (case, subject), row in results.rows.items():
        rates = row.get(RATE_WITH_EVENTS) or row[RATE]  # the ceiling writes no Events
        median = statistics.median(rates)
        place = results.cases.index(case) + (subjects.index(subject) + 0.5) * width - 0.4
        whiskers = [[median - min(rates)], [max(rates) - median]]
        label = subject if case == results.cases[0] else None
        bar = axes.bar(place, median, width, yerr=whiskers, capsize=3, color=_COLOURS[subject], label=label)
        axes.bar_label(bar, fmt="%.0f", padding=2)
    axes.set_xticks(range(len(results.cases)), results.cases)
    axes.set_ylabel("pods a second, to the last Event (median and range)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(subjects), frameon=False)
    figure.savefig(path, dpi=130)


def plot_packing(path: Path, results: Results) -> None:
    figure = Figure(figsize=(7, 1 + 0.33 * len(results.cases)), layout="constrained")
    axes = figure.subplots()
    subjects = list(dict.fromkeys(subject for _, subject in results.rows))
    for at, subject in enumerate(subjects):
        cases = [case for case, each in results.rows if each == subject]
        low, mean, high = (
            [results.median(name, case, subject) for case in cases]
            for name in (packing.LOWEST, packing.MEAN, packing.HIGHEST)
        )
        places = [results.cases.index(case) + 0.2 * (at - (len(subjects) - 1) / 2) for case in cases]
        axes.hlines(places, low, high, color=f"C{at}")
        axes.plot(mean, places, "o", color=f"C{at}", markersize=5, label=subject.partition(", ")[2])
    if shared := [case for case in results.cases if packing.CASES[case].shared]:
        published = [packing.CASES[case].target for case in shared]
        axes.plot(
            published, [*map(results.cases.index, shared)], "k|", markersize=16, label="FGD, as published"
        )
    axes.set_yticks(range(len(results.cases)), results.cases)
    axes.set(xlabel="GPUs in use at 100% demand, % (mean and range)", xlim=(None, 100.3))
    axes.invert_yaxis()
    axes.grid(axis="x", color="#e5e5e5")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(subjects) + 1, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "berth"}):
        figure.savefig(path, metadata={"Date": None})


def number(value: float, measure: str) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{3 if MEASURES[measure].is_timed else 4}g}"


def _spread(values: list[float] | None, measure: str) -> str:
    if not values:
        return ""
    low, median, high = (number(pick(values), measure) for pick in (min, statistics.median, max))
    return median if low == high else f"{median} ({low} to {high})"


def _judged(target: Target, measure: str) -> list[str]:
    wanted = f"at most {target.at_most:,}" if target.at_least is None else f"at least {target.at_least:,}"
    return [target.name, wanted, number(target.value, measure), "yes" if target.met else "**no**"]


def _table(titles: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [titles, ["---"] * len(titles), *rows])
