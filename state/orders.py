"""What `lib/orders.lua` needs to know in order to keep new nodes for the requests that ordered them."""

import hashlib

from berth.model.hold import nomination_for
from berth.model.requests.order import ORDER, open_order
from berth.model.requests.request import Request
from berth.placement.bookings.arrivals import KEEPER
from berth.settings import Settings
from state.holds import record_of
from state.store import milliseconds, present


def scale_up_terms(settings: Settings) -> dict[str, object]:
    if settings.provider == "none":
        return {}
    hold = record_of(nomination_for("", KEEPER, "", {}))
    lifetime = milliseconds(2 * settings.node_provision_time)  # a fallback: it is released long before
    return {"scale_up": {"hold": hold, "pod": KEEPER.encode(), "lifetime_ms": lifetime}}


def explain_order(settings: Settings, request: Request) -> dict[str, object]:
    """`upkeep` changes whenever the provider may have something to do for the request."""
    order = open_order(request)
    is_guarded = settings.provider == "placeholders"
    details = sorted(request.details.items()) if is_guarded else request.details.get(ORDER)
    upkeep = hashlib.blake2b(f"{details}{order is None}".encode(), digest_size=8).hexdigest()
    gang = None if settings.shadow else request.gang or None
    return present(ordered=order and order.created, upkeep=upkeep if details else None, for_gang=gang)
