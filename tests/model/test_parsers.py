"""Properties of the quantity, selector and annotation parsers, and the API server's view of quantities."""

import math
from fractions import Fraction

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from berth.model.guest import LARGEST_GUEST, read_size, size_text
from berth.model.kinds import PODS, VMS, read
from berth.model.quantity import LARGEST_AMOUNT, NANO, amount, nanos, spelled
from berth.model.selectors import Requirement, Selector
from berth.model.vm import ANNOTATIONS
from berth_cli.sandbox import objects
from berth_cli.sandbox.client import JSON
from tests.support.desk import stored

SCALES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGT"], -3)},
    **{f"{letter}i": 1024**power for power, letter in enumerate("KMGT", 1)},
    "e3": 1000,
    "E-2": Fraction(1, 100),
    "e+0": 1,
}
NUMBERS = ["0", "1", "007", "+5", "1.", ".5", "1.50", "0.0000000001", "123456.789012345678"]
ODD = "1P 1E 7Ei 8Ei 1e18 -0 1K 1ki 1KI 1mi 1i 1Mb 1GiB 1e 1e1.5 1e3m 1Ki2 0x10 1_000 1,5 1..2 --1 NaN Inf 1µ"
SPELLINGS = (
    [number + suffix for number in NUMBERS for suffix in SCALES] + ODD.split() + ["", "1 Gi", "\u0661"]
)

words = st.sampled_from(["a", "b", "c", ""])
labels = st.dictionaries(words, words)
quantity_like = st.text("0123456789.+-eEinumkKMG ", max_size=12)
noise = st.binary(max_size=20).map(lambda raw: raw.decode(errors="replace"))
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | quantity_like,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["vCPUs", "mem", "cpu", "memory", "max", "cpus", "memorySlots", "use"]), inner
        )
    ),
    max_leaves=6,
)
annotations = (
    noise
    | values.map(lambda value: orjson.dumps(value).decode())
    | st.builds(lambda cpu, memory: orjson.dumps({"vCPUs": cpu, "mem": memory}).decode(), values, values)
)


@given(st.integers(0, 10**6), st.text("0123456789", max_size=14), st.sampled_from(sorted(SCALES)))
def test_a_quantity_is_its_exact_value_rounded_up(whole, digits, suffix):
    exact = Fraction(f"{whole}.{digits}0") * SCALES[suffix]
    assert (
        nanos(f"{whole}.{digits}{suffix}") == math.ceil(exact * NANO) == -nanos(f"-{whole}.{digits}{suffix}")
    )


@given(st.sampled_from(["cpu", "memory", "pods"]), st.integers(0, 2**20), st.integers(0, 30))
def test_an_amount_survives_being_spelled(resource, value, shift):
    assert amount(resource, spelled(resource, value << shift)) == value << shift


@given(quantity_like | noise | st.floats() | st.integers().map("1e{}".format))
def test_any_text_is_an_amount_in_range_or_a_clear_error(text):
    try:
        is_sound = 0 <= amount("cpu", text) <= LARGEST_AMOUNT
    except ValueError as error:
        is_sound = "is not a quantity" in str(error)
    assert is_sound


def test_quantities_are_read_as_the_api_server_reads_them(cluster):
    def by_server(text):
        quota = {"metadata": {"name": "q"}, "spec": {"hard": {"cpu": text}}}
        path = "/api/v1/namespaces/default/resourcequotas?dryRun=All"
        status, reply = cluster.send("POST", path, quota, {"Content-Type": JSON})
        assert status in (201, 400), reply
        return by_berth(orjson.loads(reply)["spec"]["hard"]["cpu"]) if status == 201 else "refused"

    def by_berth(text):
        try:
            return -(-nanos(text) // 10**6)  # the server rounds a resource list up to thousandths
        except ValueError:
            return "refused"

    assert {text: by_berth(text) for text in SPELLINGS} == {text: by_server(text) for text in SPELLINGS}


@given(labels, labels, words, st.lists(words, min_size=1))
def test_a_selector_needs_all_of_its_labels_and_expressions(wanted, have, key, listed):
    has_wanted = wanted.items() <= have.items()
    truths = {"In": have.get(key) in listed, "Exists": key in have}
    truths |= {"NotIn": not truths["In"], "DoesNotExist": not truths["Exists"]}
    for operator, truth in truths.items():
        expression = {"key": key, "operator": operator, "values": listed}
        selector = Selector.model_validate({"matchLabels": wanted, "matchExpressions": [expression]})
        assert selector.matches(have) == (has_wanted and truth)


@given(st.integers(-(2**64), 2**64), st.integers(-(2**64), 2**64))
def test_gt_and_lt_compare_only_what_fits_in_64_bits(have, bound):
    comparable = all(-(2**63) <= each < 2**63 for each in (have, bound))
    for operator, truth in (("Gt", have > bound), ("Lt", have < bound)):
        requirement = Requirement(key="k", operator=operator, values=(str(bound),))
        assert requirement.accepts(str(have)) == (comparable and truth)
        assert not requirement.accepts(f"{have}.0")


@given(st.fixed_dictionaries({name: st.integers(1, most) for name, most in LARGEST_GUEST.items()}))
def test_a_size_annotation_reads_back_as_written(size):
    assert read_size(orjson.loads(size_text(size))) == size


@pytest.mark.parametrize("key", [ANNOTATIONS["permit"], "autoscaling.neon.tech/bounds"])
@given(text=annotations)
def test_any_annotation_on_a_vm_is_read_or_named_and_spoils_nothing_else(key, text):
    machine, problem = read(VMS, stored(objects.vm("vm", 2, autoscaling=True, annotations={key: text})))
    assert machine.use == {"cpu": 2000, "memory": 2**30}
    assert not problem or key in machine.problem
    assert all(0 < value <= LARGEST_GUEST[name] for name, value in (machine.most | machine.permit).items())


@pytest.mark.parametrize("key", ["vm.neon.tech/resources", "vm.neon.tech/overcommit"])
@given(text=annotations)
def test_any_annotation_on_a_runner_leaves_its_own_requests_charged(key, text):
    pod, problem = read(PODS, stored(objects.runner_pod(objects.vm("vm"), cpu=3, annotations={key: text})))
    assert (pod.shape.runner.requests["cpu"], problem) == (3000, "")
