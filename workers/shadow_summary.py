"""What `berth up --shadow` says when it stops."""

from berth.settings import Settings, masked
from berth.text import one_line
from state.connection import LEDGER_ERRORS, connect
from state.shadow import read_findings
from state.status import read_status
from state.store import Store


def summary(settings: Settings) -> str:
    try:
        with connect(settings.redis_url or "", settings.key_prefix) as redis:
            store = Store(redis, settings.key_prefix)
            status = read_status(store)
            seen = read_findings(store, status.counts)
    except LEDGER_ERRORS as error:
        return f"Shadow mode has no summary, since Redis is away: {masked(str(error))}"
    if not status.gate_open:
        return f"Shadow mode judged nothing. It was waiting for {one_line(status.waiting_for()[0])}"
    lines = ["Shadow mode wrote nothing to the cluster. It saw:"]
    lines += [f"{each.count:>9,}  {each.meaning}" for each in seen.findings]
    if seen.differences:
        lines += ["The latest differences:", *(f"  {one_line(each)}" for each in seen.differences)]
    return "\n".join(lines)
