"""`berth status`."""

from collections import Counter

from berth.errors import UserError
from berth.settings import Settings
from berth.text import counted
from berth_cli.ask.output import Cell, Page, note, print_data, styled
from berth_cli.ask.site import ledger_of, no_berth
from state.health import Health, read_health
from state.shadow import SHADOW_SUFFIX, Findings

_MOST_SHOWN = 5
_ALWAYS_SHOWN = ("pods", "requests")
_COLOURS = {"ready": "green", "rebuilding": "yellow", "not ready": "red"}


def run(settings: Settings, form: str) -> bool:
    """Whether Berth is ready."""
    report = _find(settings)
    if form in ("json", "yaml"):
        print_data(report, form)
    else:
        _print(Page(), report, wide=form == "wide")
    return report.ready


def _find(settings: Settings) -> Health:
    """Shadow mode has a ledger of its own, which counts unless a Berth runs on the usual one."""
    own = _health(settings)
    shadow = _health(settings.model_copy(update={"key_prefix": settings.key_prefix + SHADOW_SUFFIX}))
    if shadow and shadow.replicas:
        if not (own and own.replicas):
            return shadow
        note("a Berth in shadow mode runs too: BERTH_SHADOW=true shows it")
    if found := own or shadow:
        return found
    raise UserError(no_berth(settings))


def _health(settings: Settings) -> Health | None:
    with ledger_of(settings) as store:
        return read_health(store) if store else None


def _print(page: Page, report: Health, *, wide: bool) -> None:
    behind = {kind: feed.lag for kind, feed in sorted(report.feeds.items()) if feed.lag}
    lag = ", ".join(f"{kind} {entries:,}" for kind, entries in behind.items())
    unreadable = f", {counted(report.unreadable, 'unreadable object')}" if report.unreadable else ""
    roles = Counter(each.role for each in report.processes)
    mode = ", in shadow mode: it writes nothing to the cluster" if report.shadow else ""
    facts: list[list[Cell]] = [
        ["Berth:", styled(report.state + mode, _COLOURS[report.state])],
        ["Serves:", ", ".join(report.scheduler_names) or "-"],
        ["Gate:", "open" if report.gate_open else "shut"],
        ["Epoch:", f"{report.epoch} ({report.epoch_cause})" if report.rebuilding or wide else report.epoch],
        ["Processes:", ", ".join(counted(count, role) for role, count in roles.items()) or "none"],
        ["Stream lag:", lag or f"none, in {len(report.feeds)} kinds"],
        [
            "Ledger:",
            f"{counted(report.holds, 'hold')} after {counted(report.position, 'change')}{unreadable}",
        ],
    ]
    page.table((), facts)
    if report.processes:
        page.line()
        page.table(
            ("ROLE", "REPLICA", "LANES"),
            [
                (each.role, each.replica, ", ".join(f"{n} {lane}" for lane, n in each.lanes.items()) or "-")
                for each in report.processes
            ],
        )
    page.line()
    page.table(
        ("LANE", "BACKLOG", "OLDEST"),
        [
            (name, lane.backlog, f"{lane.oldest_seconds:.1f} s" if lane.backlog else "-")
            for name, lane in report.lanes.items()
        ],
    )
    page.line()
    page.table(
        ("QUEUE", "ACTIVE", "TAKEN", "PARKED", "BACKING OFF"),
        [
            (name, queue.active, queue.taken, queue.parked, queue.backing_off)
            for name, queue in sorted(report.queues.items())
            if wide or name in _ALWAYS_SHOWN or any(size for _, size in queue)
        ],
    )
    if wide:
        page.line()
        feeds = sorted(report.feeds.items())
        rows = [(kind, "yes" if feed.listed else "no", feed.lag, feed.watcher or "-") for kind, feed in feeds]
        page.table(("KIND", "LISTED", "LAG", "WATCHER"), rows)
    if report.shadow:
        _print_findings(page, report.shadow, wide=wide)
    if report.problems:
        page.heading("Problems")
        shown = report.problems if wide else report.problems[:_MOST_SHOWN]
        for problem in shown:
            page.prose(problem, "  - ")
        if more := len(report.problems) - len(shown):
            page.line(f"  and {more} more, which -o wide shows")


def _print_findings(page: Page, seen: Findings, *, wide: bool) -> None:
    page.heading("What shadow mode has seen")
    page.table((), [(f"{each.count:,}", each.meaning) for each in seen.findings], "  ")
    if seen.differences:
        page.heading("The latest differences")
        for difference in seen.differences if wide else seen.differences[-_MOST_SHOWN:]:
            page.prose(difference, "  - ")
