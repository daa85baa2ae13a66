"""The cluster at one point of its history, and what is taken on each node. It reads what the load writes."""

import json
import re
import zlib
from base64 import b64decode
from collections import Counter, defaultdict
from functools import cache

ZONE = "topology.kubernetes.io/zone"
PERMIT = "internal.autoscaling.neon.tech/resources-approved"
REQUESTED = "internal.autoscaling.neon.tech/resources-requested"
CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
GANG_SIZE = "berth/gang-size"
GROUP_SIZE = "example.com/group-size"
"""The `minMember` of the pod's PodGroup, for the checker. Berth does not read it."""
TOPOLOGY = "kueue.x-k8s.io/podset-required-topology"
MIGRATION = "VirtualMachineMigration"
CONTEXT = "PodSchedulingContext"

_UNITS = {"m": 1, "": 1000, "k": 1000_000, "Mi": 1000 << 20, "Gi": 1000 << 30}


class Picture:
    """`objects[kind][name]`: no two namespaces use one name. Amounts are Counters of thousandths."""

    def __init__(self):
        self.objects = defaultdict(dict)
        self.last_nodes = {}
        """Deleted nodes too, since a Binding may be on its way to one."""
        self.came = {}
        """By request, the UIDs of all its pods that were ever bound."""
        self.uprooted = {}
        """By node, the UIDs of the pods that are older than it."""
        self.created = Counter()
        """By Job, how many pods it has ever had."""

    def copy(self):
        other = Picture()
        other.objects.update({kind: dict(named) for kind, named in self.objects.items()})
        other.last_nodes = dict(self.last_nodes)
        other.came, other.uprooted, other.created = dict(self.came), dict(self.uprooted), self.created.copy()
        return other

    def put(self, new):
        if new["kind"] == "Node" and not self.find("Node", name_of(new)):
            self.uprooted[name_of(new)] = {uid_of(pod) for pod in self.all("Pod")}
        if (job := job_of(new)) and not self.find("Pod", name_of(new)):
            self.created[job] += 1
        self.objects[new["kind"]][name_of(new)] = new
        if new["kind"] == "Node":
            self.last_nodes[name_of(new)] = new
        elif new["kind"] == "Pod" and node_of(new) and (request := request_of(new)):
            self.came[request] = {*self.came.get(request, ()), uid_of(new)}

    def remove(self, old):
        del self.objects[old["kind"]][name_of(old)]

    def all(self, kind):
        return list(self.objects[kind].values())

    def find(self, kind, name):
        return self.objects[kind].get(name)

    def bound(self):
        return [pod for pod in self.all("Pod") if node_of(pod) and not has_ended(pod)]

    def waiting(self):
        return [pod for pod in self.all("Pod") if not node_of(pod)]

    def pods_of(self, job):
        return [pod for pod in self.all("Pod") if job_of(pod) == job]

    def succeeded(self, job):
        """How many of its pods have. One that its status counts may have been deleted since."""
        there = sum(phase_of(pod) == "Succeeded" and not is_leaving(pod) for pod in self.pods_of(job))
        return max(there, self.find("Job", job).get("status", {}).get("succeeded", 0))

    def priority(self, spec):
        """Of a pod or a template."""
        named = self.find("PriorityClass", spec.get("priorityClassName"))
        return named["value"] if named else spec.get("priority", 0)

    def admits(self, spec, node):
        """Whether the node's labels and taints let such a pod run there."""
        labels, taints = (
            self.last_nodes[node]["metadata"]["labels"],
            self.last_nodes[node]["spec"].get("taints", ()),
        )
        tolerated = {each["key"] for each in spec.get("tolerations", ())}
        return spec.get("nodeSelector", {}).items() <= labels.items() and all(
            each["key"] in tolerated for each in taints
        )

    def allocatable(self, node):
        return amounts(self.last_nodes[node]["status"]["allocatable"])

    def domain(self, node, key):
        return self.last_nodes[node]["metadata"]["labels"].get(key)

    def is_uprooted(self, pod, node):
        """Whether the node was missing in the pod's life. A missing node has no labels, and so no domain."""
        return not self.find("Node", node) or uid_of(pod) in self.uprooted[node]

    def owner_of(self, thing, kind="Pod"):
        for reference in thing["metadata"].get("ownerReferences", ()):
            owner = self.find(kind, reference["name"])
            return owner if owner and uid_of(owner) == reference["uid"] else None
        return None

    def vm_of(self, pod):
        return self.owner_of(pod, "VirtualMachine")

    def size(self, pod):
        vm = self.vm_of(pod)
        return (
            requests_of(pod["spec"]) | use_of(vm) | annotated(vm, PERMIT) if vm else requests_of(pod["spec"])
        )

    def template(self, request):
        (pod_set,) = request["spec"]["podSets"]
        return self.find("PodTemplate", pod_set["podTemplateRef"]["name"])["template"]["spec"]

    def slot_size(self, request):
        return requests_of(self.template(request))

    def slots(self, request):
        """By node, those in its status, less those whose pods have come since that was written."""
        slots, arrived = record_of(request)
        for pod in self.bound() if slots else ():
            if request_of(pod) == name_of(request) and not uid_of(pod).endswith(arrived):
                slots[node_of(pod)] -= 1
        return +slots

    def taken(self):
        totals = defaultdict(Counter)
        for pod in self.bound():
            totals[node_of(pod)].update(self.size(pod))
        for request in self.all("ProvisioningRequest"):
            for node in self.slots(request).elements():
                totals[node] += self.slot_size(request)
        return totals


def amounts(quantities):
    return Counter({name: _thousandths(str(text)) for name, text in quantities.items()})


def name_of(thing):
    return thing["metadata"]["name"]


def namespace_of(thing):
    return thing["metadata"].get("namespace", "default")


def uid_of(thing):
    return thing["metadata"]["uid"]


def node_of(pod):
    return pod["spec"].get("nodeName")


def app_of(pod):
    return pod["metadata"].get("labels", {}).get("app")


def request_of(pod):
    return pod["metadata"].get("annotations", {}).get(CONSUMES)


def job_of(pod):
    owners = pod["metadata"].get("ownerReferences", ())
    return next((each["name"] for each in owners if each["kind"] == "Job"), None)


def is_migrating(pod):
    return any(each["kind"] == MIGRATION for each in pod["metadata"].get("ownerReferences", ()))


def gang_size_of(pod):
    annotations = pod["metadata"].get("annotations", {})
    return int(annotations.get(GANG_SIZE) or annotations.get(GROUP_SIZE, 0))


def topology_of(pod):
    return pod["metadata"].get("annotations", {}).get(TOPOLOGY)


def phase_of(pod):
    return pod.get("status", {}).get("phase")


def has_ended(pod):
    return phase_of(pod) in ("Succeeded", "Failed")


def is_preempted(pod):
    return holds_true(pod, "DisruptionTarget")


def is_leaving(pod):
    return "deletionTimestamp" in pod["metadata"]


def is_running(pod):
    return bool(node_of(pod)) and not (has_ended(pod) or is_leaving(pod))


def requests_of(spec):
    (container,) = spec["containers"]
    return _size(*container["resources"].get("requests", {}).items())


def ports_of(pod):
    return {port["hostPort"] for port in pod["spec"]["containers"][0].get("ports", ())}


def terms_of(pod, side):
    """Each required term of "podAffinity" or "podAntiAffinity", as the app it selects and its node label."""
    rules = pod["spec"].get("affinity", {}).get(side, {})
    return [_term(each) for each in rules.get("requiredDuringSchedulingIgnoredDuringExecution", ())]


def spreads_of(pod):
    return [_term(each) for each in pod["spec"].get("topologySpreadConstraints", ())]


def volume_claims_of(pod):
    return [each["persistentVolumeClaim"]["claimName"] for each in pod["spec"].get("volumes", ())]


def device_claims_of(pod):
    """One that is made from a template has the name of its pod."""
    sources = (each.get("source", each) for each in pod["spec"].get("resourceClaims", ()))
    return [each.get("resourceClaimName") or name_of(pod) for each in sources]


def claimant_of(volume):
    return volume["spec"].get("claimRef", {}).get("name")


def home_of(volume):
    return volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"][0][
        "values"
    ][0]


def devices_of(claim):
    """Pairs of pool and device. A pool is named after its node."""
    allocation = claim.get("status", {}).get("allocation", {})
    if handles := allocation.get("resourceHandles"):  # a driver's, on 1.30
        (node,) = allocation["availableOnNodes"]["nodeSelectorTerms"][0]["matchFields"][0]["values"]
        return [(node, each["data"]) for each in handles]
    return [(each["pool"], each["device"]) for each in allocation.get("devices", {}).get("results", ())]


def size_of(group):
    return int(group.get("data", {}).get("replicas", 0))


def journal_of(group):
    return json.loads(group["metadata"]["annotations"].get("berth/orders", "{}"))


def use_of(vm):
    guest = vm["spec"]["guest"]
    size = amounts({"cpu": guest["cpus"]["use"], "memory": guest["memorySlotSize"]})
    size["memory"] *= guest["memorySlots"]["use"]
    return size


def annotated(vm, key):
    size = json.loads(vm["metadata"].get("annotations", {}).get(key, "null"))
    return amounts({"cpu": size["vCPUs"], "memory": size["mem"]} if size else {})


def holds_true(thing, *types):
    conditions = thing.get("status", {}).get("conditions", ())
    return any(each["type"] in types and each["status"] == "True" for each in conditions)


def is_over(request):
    return holds_true(request, "Failed", "BookingExpired")


def record_of(request):
    """The slots by node, where "" is none, and the ends of the UIDs of the pods that have come."""
    slots, arrived, _ = _record(_record_text(request))
    return slots.copy(), arrived


def booked_devices_of(request):
    """Those of its slots, as pairs of pool and device."""
    return _record(_record_text(request))[2]


def _record_text(request):
    text = request.get("status", {}).get("provisioningClassDetails", {}).get("berth/booking")
    return text if text and not is_over(request) else None


@cache
def _record(text):
    if not text:
        return Counter(), (), ()
    record = json.loads(zlib.decompress(b64decode(text.removeprefix("v1:"))))
    slots = [
        (node, rest)
        for each in record["sets"]
        for node, count, *rest in each["slots"]
        for _ in range(count)
        if node
    ]
    claims = (claim for _, rest in slots for takes in rest for claim in takes.get("devices", ()))
    devices = tuple((pool, device) for *_, grants in claims for _, _, pool, device, *_ in grants)
    return Counter(node for node, _ in slots), tuple(record["arrived"]), devices


@cache
def _size(*requests):
    return amounts(dict(requests) | {"pods": 1})


@cache
def _thousandths(quantity):
    number, unit = re.fullmatch(r"(\d+)(\D*)", quantity).groups()
    return int(number) * _UNITS[unit]


def _term(term):
    return term["labelSelector"]["matchLabels"]["app"], term["topologyKey"]
