"""Measures Berth beside its last release and kube-scheduler, on fresh sandboxes. Exits 1 if a trial fails."""

import argparse
import sys
from pathlib import Path

from benchmarks import runner
from benchmarks.clusters import Clusters
from benchmarks.measure import Options
from benchmarks.measures import MEASURES, packing
from benchmarks.releases import HOME, REPOSITORY, precompile
from benchmarks.trace import NODE_LIST
from benchmarks.workloads import POOLS, ZONES

SIZES = {
    "rounds": "rounds of every trial",
    "nodes": "nodes in the cluster",
    "pods": "pods in a timed burst",
    "bound": "pods already bound, for startup, growth and page",
    "parked": "pods that never fit, for parked, urgent and page",
    "churned": "pods that come and go",
    "vms": "VMs with an agent each, for vms",
    "seconds": "how long to watch, for vms and idle",
    "seeds": "orders of arrival, for packing",
}


def count(text: str) -> int:
    if (value := int(text)) < 1:
        raise ValueError(text)
    return value


def one_of(choices):
    def check(text: str) -> str:
        if text not in choices:
            raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(choices)}")
        return text

    return check


def several(item):
    def comma_separated(text: str) -> tuple:
        return tuple(map(item, text.split(",")))

    return comma_separated


def setting(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name.lower().removeprefix("berth_"), value


def trace_folder(text: str) -> Path:
    for folder in (Path(text), Path(text, "openb"), Path(text, "data", "csv")):
        if (folder / NODE_LIST).is_file():
            return folder
    raise argparse.ArgumentTypeError(f"{text!r} has no {NODE_LIST}")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="measures:\n" + "\n".join(f"  {name:14}{each.summary}" for name, each in MEASURES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    defaults, add = Options(), parser.add_argument
    add("measures", nargs="*", type=one_of(MEASURES), help="by default, all")
    for name, meaning in SIZES.items():
        add(
            f"--{name}",
            type=count,
            default=getattr(defaults, name),
            metavar="N",
            help=f"{meaning} (%(default)s)",
        )
    for name in ("workloads", "scenarios", "subjects", "workers", "policies"):
        default = getattr(defaults, name)
        item = count if name == "workers" else one_of(default)
        add(
            f"--{name}", type=several(item), default=default, metavar="LIST", help=",".join(map(str, default))
        )
    add("--trace", type=trace_folder, metavar="FOLDER", help="Alibaba's GPU trace: see docs/gpus.md")
    add(
        "--cases",
        type=several(one_of(packing.CASES)),
        default=(),
        metavar="LIST",
        help=",".join(packing.CASES),
    )
    add("--release", default=defaults.release, metavar="COMMIT", help="the subject `release` (%(default)s)")
    add("--set", type=setting, action="append", default=[], metavar="NAME=VALUE", help="a setting of Berth's")
    add(
        "--out",
        type=Path,
        default=HOME / "results",
        metavar="FOLDER",
        help="for the reports (.bench/results)",
    )
    return parser


def main() -> int:
    parser = make_parser()
    given = vars(parser.parse_args())
    if not given["trace"] and {"packing", "packing-live"} & set(given["measures"]):
        parser.error("packing needs --trace FOLDER")
    names, out = given.pop("measures") or list(MEASURES), given.pop("out")
    options = Options(settings=dict(given.pop("set")), **given)
    if options.nodes < (fewest := len(ZONES) * len(POOLS)):
        parser.error(f"--nodes must be at least {fewest}, for every zone and pool to have one")
    if (
        {"throughput", "deciding"} & set(names)
        and "anti-affinity" in options.workloads
        and options.pods > options.nodes
    ):
        parser.error("the anti-affinity workload needs as many --nodes as --pods")
    precompile(REPOSITORY)
    return 1 if runner.run(names, options, Clusters(HOME / "clusters"), out) else 0


if __name__ == "__main__":
    sys.exit(main())
