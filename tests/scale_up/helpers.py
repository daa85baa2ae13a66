"""Short ways to make atomic requests and to read their orders."""

import orjson

from berth.model.requests.order import ORDER
from berth_cli.sandbox.objects import ATOMIC_SCALE_UP
from tests.requests import helpers
from tests.support.waiting import eventually


def ask(cluster, name, count, cpu=4, **options):
    return helpers.ask(cluster, name, count, cpu, request_class=ATOMIC_SCALE_UP, **options)


def order(cluster, name):
    return orjson.loads(helpers.status(cluster, name).get("provisioningClassDetails", {}).get(ORDER, "{}"))


def targets(cluster, name):
    return {
        line["group"].rpartition("/")[2]: line["target"] for line in order(cluster, name).get("groups", ())
    }


def told(cluster, name, words):
    """Waits until the request's verdict has these words."""
    eventually(lambda: words in cluster.condition(helpers.KIND, name, "Provisioned").get("message", ""))


def at_rest(berth):
    berth.wait_idle("pods", "requests", "orders")
