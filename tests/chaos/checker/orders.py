"""Nodes are ordered once, and only after the order is in a request's status. No order is left behind."""

import json

from tests.chaos.checker import picture as read
from tests.chaos.checker.picture import name_of, uid_of


class Orders:
    def __init__(self):
        self._stated = set()
        """Of (request, order, size, target)."""
        self._placed = set()

    def judge(self, old, new, seen):
        if new and new["kind"] == "ProvisioningRequest" and (order := _order_of(new)):
            self._stated |= {
                (uid_of(new), order["id"], line["size"], line["target"]) for line in order["groups"]
            }
        if not (old and new and new["kind"] == "ConfigMap" and read.size_of(new) > read.size_of(old)):
            return
        seen["orders"] += 1
        sizes, journal = (read.size_of(old), read.size_of(new)), read.journal_of(new)
        order = tuple(journal.get("move", {}).get("order", "").split("/")[2:])
        if (*order, *sizes) not in self._stated:
            yield "grows from {} to {}, which no request has ordered".format(*sizes)
        elif order in self._placed or sum(f"/{order[0]}/" in key for key in journal["orders"]) > 1:
            yield "has one request's order twice"
        self._placed.add(order)


def left_behind(picture):
    for request in picture.all("ProvisioningRequest"):
        if _order_of(request).get("state") in ("open", "withdrawn"):
            yield f"the order of {name_of(request)} is not closed"
    for group in picture.all("ConfigMap"):
        journal = read.journal_of(group)
        if orders := journal.get("orders") or journal.get("move"):
            yield f"group {name_of(group)} still has {json.dumps(orders)}"


def _order_of(request):
    return json.loads(request.get("status", {}).get("provisioningClassDetails", {}).get("berth/order", "{}"))
