"""The tests' view of a sandbox: its client, with short ways to read outcomes and to start over."""

import re
from base64 import b64decode, b64encode

from berth_cli.sandbox.client import Client, Refused
from berth_cli.sandbox.definitions import install_crds
from tests.support.waiting import eventually

_CRD_KEYS = b"/registry/apiextensions.k8s.io/customresourcedefinitions/"
_EVERY_OBJECT = {"key": b64encode(b"/registry/").decode(), "range_end": b64encode(b"/registry0").decode()}
# What the API server creates for itself, possibly after it is ready.
_HOUSEKEEPING = re.compile(
    rb"/registry/(apiregistration|flowschemas|prioritylevel|ranges|ipaddresses|servicecidrs"
    rb"|leases/kube-system/apiserver-|namespaces/kube-(public|node-lease)$|services/specs/default/kubernetes$"
    rb"|configmaps/kube-system/(extension|kube)-apiserver-)"
)


class Cluster(Client):
    def __init__(self, sandbox):
        super().__init__(sandbox.url, sandbox.certificate, sandbox.token)
        self.sandbox = sandbox
        self.kubeconfig = sandbox.kubeconfig
        self._baseline = self._entries()

    def create(self, manifest):
        """It waits for admission to hear of a PriorityClass that has just been created."""
        create = super().create

        def admitted():
            try:
                return create(manifest)
            except Refused as refusal:
                if "no PriorityClass with name" in refusal.cause:
                    raise LookupError(refusal.cause) from None
                raise

        return eventually(admitted) if "priorityClassName" in manifest.get("spec", ()) else create(manifest)

    def node_of(self, pod, namespace="default"):
        return self.get("Pod", pod, namespace)["spec"].get("nodeName")

    def placements(self):
        """The node of every bound pod, by the pod's name."""
        bound = self.list("Pod", fieldSelector="spec.nodeName!=")
        return {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in bound}

    def condition(self, kind, name, type, namespace="default"):
        """One of an object's conditions, or {} while it has none of that type."""
        conditions = self.get(kind, name, namespace).get("status", {}).get("conditions", ())
        return next((each for each in conditions if each["type"] == type), {})

    def events(self, name):
        """The Events about the object with this name."""
        return self.list("Event", fieldSelector=f"involvedObject.name={name}")

    def requests(self, verb, resource, **labels):
        """How many such requests the API server has answered since it started, the test's own included.

        Verbs are LIST, GET, POST, PUT, PATCH, APPLY, DELETE and WATCH (counted when it ends).
        Other labels narrow the count, such as subresource="status" or code="409".
        """
        wanted = [f'{key}="{value}"' for key, value in {"verb": verb, "resource": resource, **labels}.items()]
        _, metrics = self.send("GET", "/metrics")
        samples = re.findall(r"^apiserver_request_total\{(.*)\} (\S+)$", metrics.decode(), re.MULTILINE)
        return sum(int(float(count)) for tags, count in samples if set(wanted) <= set(tags.split(",")))

    def token_for(self, service_account, namespace="default"):
        path = self.path("ServiceAccount", f"{service_account}/token", namespace)
        return self.call("POST", path, {"spec": {}})["status"]["token"]

    def wipe(self):
        """Put the objects back as they were at the start, and bring back stopped servers and deleted CRDs.

        It works in etcd, which is quick and which no finalizer, webhook or grace period can hold up.
        """
        self.sandbox.etcd.start()
        if not self.sandbox.api_server.running:
            self.sandbox.api_server.start()
        now = self._entries(keys_only=True)
        made = now.keys() - self._baseline.keys()
        steps = [{"request_delete_range": {"key": now[key]["key"]}} for key in made]
        steps += [
            {"request_put": {"key": entry["key"], "value": entry["value"]}}
            for key, entry in self._baseline.items()
            if not key.startswith(_CRD_KEYS) and now.get(key, {}).get("mod_revision") != entry["mod_revision"]
        ]
        for start in range(0, len(steps), 128):  # etcd's limit for one transaction
            done = self.sandbox.etcd.call("txn", {"success": (part := steps[start : start + 128])})
            for put in (step["request_put"] for step in part if "request_put" in step):
                self._baseline[b64decode(put["key"])]["mod_revision"] = done["header"]["revision"]
        if any(key.startswith(_CRD_KEYS) for key in self._baseline.keys() - now.keys()):
            install_crds(self, self.sandbox.crds)

    def _entries(self, **options):
        entries = self.sandbox.etcd.call("range", _EVERY_OBJECT | options)["kvs"]
        by_key = {b64decode(entry["key"]): entry for entry in entries}
        return {key: entry for key, entry in by_key.items() if not _HOUSEKEEPING.match(key)}
