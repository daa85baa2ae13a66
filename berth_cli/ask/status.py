"""`berth status`."""

from berth.errors import UserError
from berth.policy.room import counted
from berth.settings import Settings
from berth_cli.ask.output import Cell, Page, print_data, styled
from berth_cli.ask.site import ledger_of, no_berth
from state.status import Status, read_status

_MOST_SHOWN = 5
_ALWAYS_SHOWN = ("pods", "requests")


class Report(Status):
    ready: bool
    problems: list[str]


def run(settings: Settings, form: str) -> bool:
    """Whether Berth is ready."""
    with ledger_of(settings) as store:
        if store is None:
            raise UserError(no_berth(settings))
        status = read_status(store)
    waiting_for = status.waiting_for() if status.replicas else ["a replica: none is running"]
    if not waiting_for and not status.may_write:
        waiting_for = [status.troubles.get("lease", "the Lease")]
    stalls = [each for each in status.stalls() if each not in waiting_for] if status.replicas else []
    problems = [f"waiting for {each}" for each in waiting_for + stalls] + [
        f"{subject}: {trouble}"
        for subject, trouble in sorted(status.troubles.items())
        if not any(trouble in each for each in waiting_for)
    ]
    report = Report(**dict(status), ready=not waiting_for, problems=problems)
    if form in ("json", "yaml"):
        print_data(report, form)
    else:
        _print(Page(), report, wide=form == "wide")
    return report.ready


def _print(page: Page, report: Report, *, wide: bool) -> None:
    behind = {kind: feed.lag for kind, feed in sorted(report.feeds.items()) if feed.lag}
    lag = ", ".join(f"{kind} {entries:,}" for kind, entries in behind.items())
    unreadable = f", {counted(report.unreadable, 'unreadable object')}" if report.unreadable else ""
    facts: list[list[Cell]] = [
        ["Berth:", styled("ready", "green") if report.ready else styled("not ready", "red")],
        ["Gate:", "open" if report.gate_open else "shut"],
        ["Epoch:", report.epoch],
        ["Replicas:", f"{len(report.replicas)} ({', '.join(report.replicas)})" if report.replicas else "0"],
        ["Stream lag:", lag or f"none, in {len(report.feeds)} kinds"],
        [
            "Ledger:",
            f"{counted(report.holds, 'hold')} after {counted(report.position, 'change')}{unreadable}",
        ],
    ]
    page.table((), facts)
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
    if report.problems:
        page.heading("Problems")
        shown = report.problems if wide else report.problems[:_MOST_SHOWN]
        for problem in shown:
            page.prose(problem, "  - ")
        if more := len(report.problems) - len(shown):
            page.line(f"  and {more} more, which -o wide shows")
