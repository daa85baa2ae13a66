"""`why`'s advice and `plan`'s answer, each checked on the real ledger and tasks, in seeded random cases."""

import copy
import re
from collections import Counter
from random import Random

import pytest

from berth.model.kinds import PODS
from berth.model.pod import Pod
from berth.policy.why.subjects import why_pods
from berth_cli.sandbox.objects import HOST, job, node, pod, pod_template, request
from tests.ask.objects import affinity
from tests.gangs.objects import GPU, RACK, REQUIRED, owned

TAINT = {"key": "team", "value": "ml", "effect": "NoSchedule"}


def some_cluster(dice):
    nodes, pods = [], []
    for number in range(dice.randint(2, 4)):
        name, cpu = f"n{number}", dice.choice((4, 8))
        spec = dice.choice(({}, {}, {"taints": [TAINT]}, {"unschedulable": True}))
        nodes.append(node(name, cpu, resources={GPU: 4}, labels={RACK: dice.choice("xy")}, **spec))
        for each in range(dice.randint(0, 3)):
            in_gang = {"berth/gang": "old"} if dice.random() < 0.3 else {}
            options = {"resources": {GPU: 1}, "node": name, "annotations": in_gang, "priority": 99}
            pods.append(pod(f"{name}-{each}", 1, labels={"app": dice.choice("ab")}, **options))
    for each in (members := [each["metadata"] for each in pods if each["metadata"]["annotations"]]):
        each["annotations"]["berth/gang-size"] = str(len(members))
    return nodes, pods


def some_pod(dice, name, rule, **options):
    rules = (
        {},
        {"nodeSelector": {"disk": "ssd"}},
        {"nodeSelector": {RACK: "x"}},
        {"affinity": affinity("podAntiAffinity", name, RACK)},
        {"affinity": affinity("podAntiAffinity", dice.choice(("a", name)))},
        {"tolerations": [TAINT]},
    )
    chosen = rules[rule % len(rules)]
    # A large pod would seldom have its rule as the only obstacle.
    cpu, gpus = (1, 1) if rule % len(rules) in (1, 3) else (dice.randint(1, 4), dice.randint(1, 3))
    sizes = {"resources": {GPU: gpus}, "labels": {"app": name}}
    return pod(name, cpu, **sizes, **chosen, **options)


def pods_of(model, count):
    name = model["metadata"]["name"]
    return [
        owned(copy.deepcopy(model) | {"metadata": model["metadata"] | {"name": f"{name}-{n}"}}, name)
        for n in range(count)
    ]


def changed(advice, nodes, model, count):
    """Does as the sentence says. Gives the nodes, the pod, the count, and the names of what is to end."""
    nodes, model, ending = copy.deepcopy(nodes), copy.deepcopy(model), []
    spec, by_name = model["spec"], {each["metadata"]["name"]: each for each in nodes}
    if found := re.fullmatch(r"Ask for (a gang of )?(\d+) pods? instead of \d+\.", advice):
        count = int(found[2])
        model["metadata"]["annotations"] |= {"berth/gang-size": found[2]} if found[1] else {}
    elif found := re.fullmatch(r"Lower (?:its|each pod's) (\S+) request from \S+ to (\S+)\.", advice):
        spec["containers"][0]["resources"]["requests"][found[1]] = found[2]
    elif found := re.fullmatch(r"Uncordon node (\S+)\.", advice):
        del by_name[found[1]]["spec"]["unschedulable"]
    elif advice == "Tolerate the taint team=ml:NoSchedule.":
        spec["tolerations"] = [TAINT]
    elif found := re.fullmatch(r"Drop (\S+)=\S+ from its nodeSelector\.", advice):
        del spec["nodeSelector"][found[1]]
    elif advice == "Make its podAntiAffinity preferred instead of required.":
        del spec["affinity"]
    elif found := re.fullmatch(r"Free room on .+: end or move (.+)\.", advice):
        ending = found[1].split(", ")
    else:
        assert advice.startswith("Add ")
        for more, like in re.findall(r"(\d+) nodes? like (\w+)", advice):
            for name in (f"{like}-copy-{number}" for number in range(int(more))):
                nodes.append(new := copy.deepcopy(by_name[like]))
                new["metadata"]["name"] = new["metadata"]["labels"][HOST] = name
                new["spec"].pop("unschedulable", None)
    return nodes, model, count, ending


def is_named(manifest, names):
    metadata = manifest["metadata"]
    return bool(
        {f"pod default/{metadata['name']}", f"gang default/{metadata['annotations'].get('berth/gang')}"}
        & set(names)
    )


def test_each_change_that_why_proposes_gets_the_pods_placed(office):
    tried = Counter()
    for seed in range(27):
        dice = Random(seed)
        (nodes, running), count = some_cluster(dice), 1 + seed // 5
        sized = {"berth/gang-size": str(count)}
        model = some_pod(dice, "it", seed, annotations=dice.choice(({}, {}, sized, sized | REQUIRED)))
        made = office(*nodes, *running).run(*pods_of(model, count))
        pods = [Pod.cut(raw) for raw in made.api.all(PODS) if raw["metadata"]["name"].startswith("it-")]
        if not (waiting := [each for each in pods if not each.node]):
            continue
        found = why_pods(made.desk.snapshot(), made.settings, waiting, pods)
        assert found.blocked, seed
        before = {each.name: each.node for each in pods if each.node}
        for advice in (each for each in found.changes if not each.endswith(" more.")):
            tried[advice.split()[0], bool(model["metadata"]["annotations"])] += 1
            others, like, size, ending = changed(advice, nodes, model, count)
            # The pods that run stay as they are, and the rest are made anew.
            stay = [
                each | {"spec": each["spec"] | {"nodeName": before[name]}}
                for each in pods_of(model, count)
                if (name := each["metadata"]["name"]) in before
            ]
            anew = [each for each in pods_of(like, count) if each["metadata"]["name"] not in before]
            again = office(*others, *running, *stay).run(*anew[: size - len(stay)])
            again.delete(*(each["metadata"]["name"] for each in running if is_named(each, ending)))
            assert len(again.bound("it-")) == size, (seed, advice)
    assert {word for word, _ in tried} == {
        "Add",
        "Ask",
        "Drop",
        "Free",
        "Lower",
        "Make",
        "Tolerate",
        "Uncordon",
    }
    assert all(tried[word, True] for word in ("Add", "Ask", "Free", "Lower"))


@pytest.mark.parametrize("seed", range(16))
def test_the_plan_is_what_the_scheduler_then_does(office, plan, monkeypatch, seed):
    monkeypatch.setattr("tasks.runtime.threading.get_native_id", lambda: None)  # ties break by name
    dice = Random(seed)
    nodes, running = some_cluster(dice)
    manifests, batches, classes = [], {}, []
    for number, name in enumerate(("first", "second", "third")):
        count = dice.randint(1, 4)
        sized = {"berth/gang-size": str(dice.randint(1, count + 1))}
        options = {
            "annotations": dice.choice(({}, REQUIRED, sized, sized | REQUIRED)),
            "priority": 9 - number,
            "priorityClassName": name,
        }
        head = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}}
        classes.append(head | {"value": options["priority"]})
        model, asked = some_pod(dice, name, dice.choice((0, 0, 2, 3, 4, 5)), **options), []
        if not number and dice.random() < 0.4:
            template = pod_template("t") | {
                "template": copy.deepcopy({key: model[key] for key in ("metadata", "spec")})
            }
            asked = [template, request("r", {"t": count})]
            model["metadata"]["annotations"] = pod("p", consumes="r")["metadata"]["annotations"]
        manifests += [*asked, job(name, model, count)]
        batches[name] = [*asked, *pods_of(model, count)]
    answer = plan([*nodes, *running, *classes], manifests, "-o", "json").data
    made = office(*nodes, *running, *classes)
    for batch in batches.values():
        made.run(*batch)
    planned = {each["name"]: each["nodes"] for each in answer["workloads"] if each["kind"] == "Job"}
    assert planned == {name: Counter(made.bound(name).values()) for name in batches}
    assert answer["fitting"] == len(made.bound()) - len(running)
    assert answer["fits"] == (len(made.bound()) == len(made.api.all(PODS)))
