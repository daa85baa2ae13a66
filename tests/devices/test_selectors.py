import pytest

from berth.model.devices import ResourceSlice
from berth.placement.devices.cel import selector as selector_module
from berth.placement.devices.cel.selector import Selector
from tests.devices.objects import DRIVER, device, resource_slice

OWN = f'device.attributes["{DRIVER}"]'
MEMORY = f'device.capacity["{DRIVER}"].memory'
DIGITS = "[0,1,2,3,4,5,6,7,8,9]"


def slim(*devices):
    return ResourceSlice.decode(ResourceSlice.cut(resource_slice("a", list(devices))).encode()).devices


[GPU] = slim(
    device(
        "gpu",
        "40Gi",
        model="A100 SXM",
        cores=108,
        ecc=True,
        firmware={"version": "1.10.0-rc.1+b5"},
        **{"pci.io/root": "r0"},
    )
)

TRUE = [
    f'device.driver == "{DRIVER}" && {OWN}.ecc',
    'device.attributes["pci.io"].root == "r0" && device.attributes["pci.io"]["root"] == "r0"',
    'device.attributes["absent.io"].size() == 0 && !("absent.io" in device.attributes)',
    f'"pci.io" in device.attributes && "ecc" in {OWN} && !("root" in {OWN})',
    f"has({OWN}.cores) && !has({OWN}.colour)",
    f"{OWN}.colour == 1 || true",
    f"!({OWN}.colour == 1 && false)",
    f'{OWN}.?colour.orValue("none") == "none" && {OWN}[?"cores"].value() == 108 && !{OWN}.?colour.hasValue()',
    f'{OWN}.cores != "108" && {OWN}.ecc != 1 && {OWN}.cores == 108.0 && {OWN}.cores > 107.5',
    f'{OWN}.cores in ["many", 108] && {OWN}.cores % 100 / 2 - 1 == 3',
    f"cel.bind(own, {OWN}, cel.bind(half, own.cores / 2, half == 54 && own.ecc))",
    f'({OWN}.ecc ? "yes" : "no") == "yes"',
    f'{MEMORY} == quantity("40960Mi") && {MEMORY}.isGreaterThan(quantity("42G"))',
    f'{MEMORY}.sub(quantity("39Gi")).add(1).asInteger() == 1073741825 && sign({MEMORY}) == 1',
    '!quantity("1500m").isInteger() && quantity("1500m").asApproximateFloat() == 1.5 && !isQuantity("1Q")',
    f'{OWN}.firmware.isGreaterThan(semver("1.9.0")) && {OWN}.firmware.isLessThan(semver("1.10.0"))',
    f'{OWN}.firmware == semver("1.10.0-rc.1") && {OWN}.firmware.minor() == 10',
    '!isSemver("v1.02") && semver("v1.02", true) == semver("1.2.0")',
    f'{OWN}.model.lowerAscii().split(" ") == ["a100", "sxm"] && {OWN}.model.matches("^A[0-9]+")',
    f'{OWN}.model.substring(1, 4) == {OWN}.model.find("[0-9]+") && {OWN}.model.indexOf("S") == 5',
    '["a", "b"].join("-").replace("-", "+") == " a+b ".trim() && "abc".contains("b")',
    "[1, 2, 3].filter(n, n > 1).map(n, n * 2) == [4, 6] && [1, 2].exists_one(n, n == 2)",
    "[1, 2].all(a, [1, 2].exists(b, a == b)) && [1, 3].sum() == [4, 2].max() && sets.contains([1, 2], [2])",
    f"{OWN}.exists(name, {OWN}[name] == 108)",
]

FAILING = {
    f"{OWN}.colour == 1": "fails: no such key: colour",
    f"{OWN}.colour == 1 && true": "fails: no such key: colour",
    f"{OWN}.model > 3": "fails: cannot compare a string with a number",
    f'{MEMORY} == "40Gi"': "fails: cannot compare a quantity with a string",
    'quantity("lots") == quantity("1")': "fails: 'lots' is not a quantity",
    f'{OWN}.model.matches("(")': "fails: '(' is not a regular expression",
    "[1][-1] == 1": "fails: no such key",
    "1 / 0 == 1": "fails",
    "gadget.driver": "fails: undeclared reference to gadget",
    "cel.bind(x)": "fails",
    f"{OWN}.cores": "yields no boolean",
    "device.driver ==": "does not compile: syntax error at line 1",
    "": "does not compile",
    'url("x").getHost() == ""': "which Berth does not support",
    "(" * 2000 + "true" + ")" * 2000: "is nested too deeply",
    "".join(f"{DIGITS}.all({name}, " for name in "abcdefg") + "true" + ")" * 7: "is too costly",
    'cel.bind(s, "ab", ' + "cel.bind(s, s + s, " * 40 + "true" + ")" * 41: "is too costly",
}


@pytest.mark.parametrize("expression", TRUE)
def test_a_selector_evaluates_as_in_kubernetes(expression):
    assert Selector(expression).test(DRIVER, GPU) is True
    assert Selector(f"!({expression})").test(DRIVER, GPU) is False


@pytest.mark.parametrize(("expression", "cause"), FAILING.items(), ids=lambda text: text[:40])
def test_a_bad_selector_gives_its_cause(expression, cause):
    assert cause in Selector(expression).test(DRIVER, GPU)


def test_devices_that_differ_only_in_what_a_selector_never_reads_share_one_run(monkeypatch):
    runs = []
    evaluation = selector_module.Evaluation
    monkeypatch.setattr(selector_module, "Evaluation", lambda *given: runs.append(1) or evaluation(*given))
    devices = slim(*(device(f"d{n}", serial=n, big=n % 2 == 0, numa=n % 4) for n in range(100)))
    selector = Selector(f"{OWN}.big || {OWN}.numa == 3")

    assert [selector.test(DRIVER, each) for each in devices] == [n % 4 != 1 for n in range(100)]
    assert len(runs) <= 5


def test_a_selector_that_lists_the_names_is_not_answered_from_another_devices_run():
    selector = Selector(f'{OWN}.exists(name, name == "b")')
    assert [selector.test(DRIVER, each) for each in slim(device("x", a=1), device("y", b=1))] == [False, True]


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ('r"\\" != \'' + "\\a" * 200 + "'", True),
        ('"a\\"b" == \'a"b\' && """a"b""" == \'\'\'a"b\'\'\' && "" == r"" && b"a" == b\'a\'', True),
        ('duration("90m") == duration("1h30m")', True),
        (f'duration("{"a" * 100}" + "!") > duration("1s")', "fails: invalid duration"),
        ("cel.bind(a, [1], " + "cel.bind(a, [a, a], " * 40 + "a == a" + ")" * 41, "is too costly"),
        (f'"{"a" * 9000}".matches("[ab]{{999}}c")', "too costly for a string this long"),
    ],
    ids=["escapes", "quotes", "duration", "bad duration", "nested lists", "regular expression"],
)
def test_no_single_step_of_a_selector_runs_without_bound(expression, result):
    found = Selector(expression).test(DRIVER, GPU)
    assert found is True if result is True else result in found
