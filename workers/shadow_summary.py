"""What `berth up --shadow` says when it stops."""

from berth.placement.shadowing import Finding
from berth.settings import Settings, masked
from berth.text import one_line
from state.connection import LEDGER_ERRORS, connect
from state.shadow import latest_differences
from state.status import read_status
from state.store import Store

_ROWS = {
    Finding.POD_AGREED: "decisions on pods that Berth shares",
    Finding.WOULD_REFUSE: "pods bound where Berth would refuse",
    Finding.WOULD_PLACE: "pods left pending that Berth would place",
    Finding.INCONCLUSIVE: "pods not judged, since their node was changing",
    Finding.REQUEST_AGREED: "decisions on requests that Berth shares",
    Finding.WOULD_NOT_PROVISION: "requests provisioned where Berth finds no room",
    Finding.WOULD_PROVISION: "requests left waiting that Berth would provision",
}


def summary(settings: Settings) -> str:
    try:
        with connect(settings.redis_url or "", settings.key_prefix) as redis:
            store = Store(redis, settings.key_prefix)
            status, differences = read_status(store), latest_differences(store)
    except LEDGER_ERRORS as error:
        return f"Shadow mode has no summary, since Redis is away: {masked(str(error))}"
    if not status.gate_open:
        return f"Shadow mode judged nothing. It was waiting for {one_line(status.waiting_for()[0])}"
    lines = ["Shadow mode wrote nothing to the cluster. It saw:"]
    lines += [f"{status.counts.get(f'shadow_{finding}', 0):>9,}  {text}" for finding, text in _ROWS.items()]
    if differences:
        lines += ["The latest differences:", *(f"  {one_line(each)}" for each in differences)]
    return "\n".join(lines)
