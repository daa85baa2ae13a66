import pytest

from berth.model.requests.request import Request
from berth.policy.requests.terms import ATOMIC_SCALE_UP, CHECK_CAPACITY, serves, terms_of
from berth.settings import Settings

WEEK = 7 * 86400


def asked(class_name=CHECK_CAPACITY, count=1, **parameters):
    fields = {"class_name": class_name, "pod_sets": [("t", count)], "parameters": parameters}
    return Request(uid="u", namespace="default", name="r", created=1000, **fields)


@pytest.mark.parametrize(
    ("request_", "settings", "served"),
    [
        (asked(), {}, True),
        (asked(ATOMIC_SCALE_UP), {}, True),
        (asked("check-capacity.berth"), {}, True),
        (asked("queued-provisioning.gke.io"), {}, False),
        (asked("check-capacity.kubernetes.io"), {}, False),
        (asked(), {"own_classes_only": True}, False),
        (asked(ATOMIC_SCALE_UP), {"own_classes_only": True}, False),
        (asked("atomic-scale-up.berth"), {"own_classes_only": True}, True),
        (asked(processorInstance=""), {}, True),
        (asked(processorInstance="x"), {}, False),
        (asked(ATOMIC_SCALE_UP, processorInstance="x"), {}, True),
        (asked(processorInstance="x"), {"processor_instance": "x"}, True),
        (asked(), {"processor_instance": "x"}, False),
        (asked(ATOMIC_SCALE_UP, processorInstance="x"), {"processor_instance": "x"}, False),
        (asked("atomic-scale-up.berth", processorInstance="x"), {"processor_instance": "x"}, True),
    ],
)
def test_which_requests_are_served(request_, settings, served):
    assert serves(Settings(**settings), request_) == served


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        (
            asked(count=100_000),
            {"retries": True, "deadline": 1000 + WEEK, "booking_seconds": 600, "fault": ""},
        ),
        (asked(noRetry="true"), {"retries": False}),
        (asked(ATOMIC_SCALE_UP, noRetry="true"), {"retries": True}),
        (asked(ValidUntilSeconds="30"), {"deadline": 1030}),
        (asked(ValidUntilSeconds="9" * 255), {"deadline": 1000 + WEEK}),
        (asked(BookingSeconds="30"), {"booking_seconds": 30}),
        (asked(BookingSeconds="9" * 255), {"booking_seconds": 86400}),
    ],
)
def test_parameters_set_the_terms(request_, expected):
    assert terms_of(Settings(), request_)._asdict().items() >= expected.items()


@pytest.mark.parametrize("name", ["ValidUntilSeconds", "BookingSeconds", "noRetry"])
@pytest.mark.parametrize("value", ["", "0", "-5", "1.5", "10m", "True", "٣", "1\n"])
def test_a_parameter_that_cannot_be_read_is_named(name, value):
    assert terms_of(Settings(), asked(**{name: value})).fault.startswith(
        f"parameter {name} is {value!r}: write"
    )


@pytest.mark.parametrize(("count", "cause"), [(0, "at least one pod"), (100_001, "at most 100,000")])
def test_a_count_out_of_bounds_is_named(count, cause):
    assert terms_of(Settings(), asked(count=count)).fault.endswith(cause)
