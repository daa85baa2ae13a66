"""Runs trials round after round, in alternating order, so that drift in the machine favours no subject."""

import traceback
from collections.abc import Sequence
from pathlib import Path

from benchmarks import report
from benchmarks.clusters import Clusters
from benchmarks.measure import Options, Results
from benchmarks.measures import MEASURES


def run(names: Sequence[str], options: Options, clusters: Clusters, out: Path) -> list[str]:
    """Returns the trials that failed. Reports are rewritten after each, so a run can be cut short."""
    out.mkdir(parents=True, exist_ok=True)
    for plot in ("throughput.png", "packing.svg"):
        (out / plot).unlink(missing_ok=True)
    measured: dict[str, Results] = {}
    failures: list[str] = []
    for name in names:
        trials = list(MEASURES[name].trials(options, clusters))
        for turn in range(options.rounds if MEASURES[name].is_timed else 1):
            for trial in reversed(trials) if turn % 2 else trials:
                title = f"{name}, {trial.case}, {trial.subject}, round {turn + 1}"
                try:
                    figures = trial.run()
                except Exception as error:
                    traceback.print_exc()
                    failures.append(f"{title}: {error!r}")
                else:
                    measured.setdefault(name, Results()).add(trial.case, trial.subject, figures)
                    shown = "; ".join(
                        f"{figure}: {report.number(value, name)}" for figure, value in figures.items()
                    )
                    print(f"{title} | {shown}", flush=True)
                report.write_json(out / "results.json", options, measured, failures)
                (out / "results.md").write_text(report.markdown(options, measured, failures))
    if "throughput" in measured:
        report.plot_throughput(out / "throughput.png", measured["throughput"])
    if "packing" in measured:
        report.plot_packing(out / "packing.svg", measured["packing"])
    print(f"\n{report.markdown(options, measured, failures)}")
    return failures
