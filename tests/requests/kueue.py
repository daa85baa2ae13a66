"""Plays Kueue's provisioning admission check for a Job: its names, its order of writes and its reactions.

It follows Kueue 0.19.2, which `make kueue` runs. Like the real one, it passes on no label of the Job's pods.
"""

import hashlib
import uuid

from berth_cli.sandbox.objects import CHECK_CAPACITY, pod, pod_template, request
from tests.requests.helpers import KIND, status
from tests.support.waiting import eventually

MANAGED = {"kueue.x-k8s.io/managed": "true"}
JOB_NAME = "batch.kubernetes.io/job-name"
RETRIES = 3
RETRYING = {"Failed": "Retrying after failure: ", "BookingExpired": "Retrying after booking expired: "}


def shortened(name):
    return f"{name[:247]}-{hashlib.sha1(name.encode()).hexdigest()[:5]}" if len(name) > 247 else name


class Workload:
    """`sets` gives each pod set's count and cpu. With `merge`, equal sets become one."""

    def __init__(
        self, cluster, name, sets, *, merge=False, template=None, request_class=CHECK_CAPACITY, **parameters
    ):
        self.cluster, self.name, self.sets, self.template = cluster, name, sets, template or {}
        self.spec = {"request_class": request_class, "parameters": parameters}
        self.owner = _owner("kueue.x-k8s.io/v1beta2", "Workload", name, str(uuid.uuid4()))
        self.attempt, self.admitted, self.details = 0, False, None
        self.asked = {}
        for own, (count, cpu) in sets.items():
            first = next(each for each in sets if sets[each][1] == cpu) if merge else own
            self.asked[first] = self.asked.get(first, 0) + count

    @property
    def request(self):
        return shortened(f"{self.name}-room-{self.attempt}")

    def reserve_quota(self):
        """The next attempt. The last one's request is superseded."""
        if self.attempt:
            self.evict()
        self.attempt += 1
        return self.create_request()

    def create_request(self):
        names = {own: shortened(f"ppt-{self.request}-{own}") for own in self.asked}
        for own, name in names.items():
            template = pod_template(name, self.sets[own][1], **self.template)
            template["template"]["metadata"]["labels"] = {JOB_NAME: self.name[:63]}
            template["metadata"] |= {"labels": MANAGED, "ownerReferences": [self.owner]}
            self.cluster.create(template)
        counts = {names[own]: count for own, count in self.asked.items()}
        manifest = request(self.request, counts, labels=MANAGED, **self.spec)
        manifest["metadata"]["ownerReferences"] = [self.owner]
        made = self.cluster.create(manifest)
        heir = _owner(made["apiVersion"], KIND, self.request, made["metadata"]["uid"])
        for name in names.values():
            self.cluster.patch("PodTemplate", name, {"metadata": {"ownerReferences": [heir]}})
        return self

    def evict(self):
        """Deletes the request, and its templates as the garbage collector would."""
        self.admitted = False
        self.cluster.delete(KIND, self.request)
        for own in self.asked:
            self.cluster.delete("PodTemplate", shortened(f"ppt-{self.request}-{own}"))

    def check(self):
        """The admission check's state and message."""
        now = status(self.cluster, self.request)
        found = {each["type"]: each for each in now.get("conditions", ())}
        true = {type for type, each in found.items() if each["status"] == "True"}
        if ended := true & ({"Failed"} if self.admitted else {"Failed", "BookingExpired"}):
            message = found[cause := max(ended)]["message"]
            return ("Retry", RETRYING[cause] + message) if self.attempt <= RETRIES else ("Rejected", message)
        if "CapacityRevoked" in true:
            return "Rejected", found["CapacityRevoked"]["message"]
        if "Provisioned" in true:
            if self.details is None:  # they are read once, on the change to Ready
                self.details = now.get("provisioningClassDetails", {})
            return "Ready", found["Provisioned"]["message"]
        return "Pending", found.get("Provisioned", {}).get("message", "") if "Accepted" in true else ""

    def becomes(self, state):
        """Waits for the state with a message, and gives that."""
        return eventually(lambda: (found := self.check())[0] == state and found[1])

    def start(self, **options):
        """Creates the pods. Only the sets that the request names get its annotations."""
        self.admitted = True
        self.cluster.create_all(
            pod(
                f"{own}-{index}",
                cpu,
                consumes=self.request if own in self.asked else None,
                request_class=self.spec["request_class"],
                labels={JOB_NAME: self.name[:63], "job-name": self.name[:63], "kueue.x-k8s.io/podset": own},
                annotations={"kueue.x-k8s.io/workload": self.name},
                **options,
            )
            for own, (count, cpu) in self.sets.items()
            for index in range(count)
        )


def _owner(version, kind, name, uid):
    return {"apiVersion": version, "kind": kind, "name": name, "uid": uid, "controller": True}
