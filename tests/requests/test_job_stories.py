"""Jobs on a crowded cluster lose pods, are pinned anywhere and outlive Redis. Each ends up whole."""

import random
from collections import Counter

import pytest

from berth.model.kinds import JOBS, PODS, REQUESTS
from berth_cli.sandbox.objects import HOST, job, node, pod
from tests.requests.office import REQUEST_JOBS
from tests.requests.test_replacements import end, member

HOSTS, SIZE = ("a", "b", "c"), 2
"""Each node holds two pods."""


class Story:
    """Plays the Job controller, and pins pods as Kueue does: by counting pods, with no regard for slots."""

    def __init__(self, office, seed):
        self.dice, self.number = random.Random(seed), 0
        delay = self.dice.choice([0, 600])
        self.made = office(*(node(each, cpu=SIZE) for each in HOSTS), booking_record_delay=delay)
        self.api = self.made.api
        self.jobs = {}
        """Each one's size."""

    def pods(self, name):
        return [raw for raw in self.api.all(PODS) if raw["metadata"]["name"].startswith(f"{name}-")]

    def hosts(self):
        specs = (raw["spec"] for raw in self.api.all(PODS))
        return Counter(each.get("nodeName") or each.get("nodeSelector", {}).get(HOST) for each in specs)

    def admitted(self):
        return [name for name in self.jobs if self.made.state(name)]

    def add_pod(self, name):
        self.number += 1
        taken = self.hosts()
        host = self.dice.choice([each for each in HOSTS if taken[each] < SIZE])
        self.api.put(member(f"{name}-{self.number}", 1, of=name, nodeSelector={HOST: host}))

    def step(self):
        dice, made, api = self.dice, self.made, self.api
        self.number += 1
        name = dice.choice(self.admitted() or [""])
        running = [raw["metadata"]["name"] for raw in self.pods(name) if raw["spec"].get("nodeName")]
        match dice.choices(range(7), [1.5, 5, 2, 0.6, 5, 7, 0.5])[0]:
            case 0 if len(self.jobs) < 6:
                self.jobs[new := f"job{self.number}"] = size = dice.randint(1, 3)
                api.put(job(new, pod(""), size))
                made.ask(new, size, age=dice.choice([0, 301]))
                made.deliver(JOBS)
            case 1 if name and len(self.pods(name)) < self.jobs[name]:
                self.add_pod(name)
            case 2 if running:
                end(made, dice.choice(running))
            case 3 if name:
                for raw in self.pods(name):
                    api.delete(PODS, raw["metadata"]["name"])
                del self.jobs[name]
                api.delete(JOBS, name)
                api.delete(REQUESTS, name)
            case 4:
                made.deliver(most=dice.choice([1, None]))
            case 5:
                api.faults = dice.choices([None, "lost", "unanswered"], [6, 1, 1], k=3)
                made.desk.tick()
                made.schedule() if dice.random() < 0.5 else dice.choice(REQUEST_JOBS)(made.runtime)
                api.faults = []
            case 6:
                made.rebuild(dice.sample([PODS, REQUESTS, JOBS], 3))
        bound = Counter(raw["spec"].get("nodeName") for raw in api.all(PODS))
        assert all(bound[each] <= SIZE for each in HOSTS)
        assert sum(self.jobs[each] for each in self.admitted()) <= SIZE * len(HOSTS)

    def come_to_rest(self):
        self.made.run()
        for name in self.admitted():
            for _ in range(self.jobs[name] - len(self.pods(name))):
                self.add_pod(name)
        self.made.run()
        assert [
            raw["metadata"]["name"] for raw in self.api.all(PODS) if not raw["spec"].get("nodeName")
        ] == []
        assert not self.made.slots()


@pytest.mark.parametrize("seed", range(3))
def test_every_admitted_job_ends_up_whole(office, seed):
    story = Story(office, seed)
    for _ in range(3):
        for _ in range(50):
            story.step()
        story.come_to_rest()
