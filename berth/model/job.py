"""A Job, for how many pods it still means to run, and the name by which a pod knows its controller."""

from typing import Self

from berth.model.base import Raw, SlimModel

_WATCHED = {
    ("batch/v1", "Job"): "jobs",
    ("apps/v1", "ReplicaSet"): "replicasets",
    ("apps/v1", "StatefulSet"): "statefulsets",
    ("v1", "ReplicationController"): "replicationcontrollers",
}
_ENDINGS = frozenset({"Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"})


class Job(SlimModel):
    most: int = 0
    """How many pods it runs at once. 0 once it has ended or is suspended."""
    wanted: int = 0
    """The same, less those that its successes have made needless. This lags behind its pods."""
    has_successors: bool = False
    """Whether a pod that succeeds may be followed by another."""

    @classmethod
    def cut(cls, raw: Raw) -> Self:
        spec, status = raw["spec"], raw.get("status") or {}
        true = {each["type"] for each in status.get("conditions") or () if each["status"] == "True"}
        if true & _ENDINGS or spec.get("suspend") or raw["metadata"].get("deletionTimestamp"):
            return cls()
        uncounted = (status.get("uncountedTerminatedPods") or {}).get("succeeded") or ()
        succeeded, parallelism = status.get("succeeded", 0) + len(uncounted), spec.get("parallelism", 1)
        if (completions := spec.get("completions")) is None:  # a work queue starts no pod after a success
            return cls() if succeeded else cls(most=parallelism, wanted=parallelism)
        most = min(parallelism, completions)
        return cls(most=most, wanted=min(most, completions - succeeded), has_successors=completions > most)


def cut_job(metadata: Raw) -> str:
    """`kind/namespace/name` of a pod's controller. A kind that Berth watches has its name in the ledger."""
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller"):
            kind = _WATCHED.get((owner["apiVersion"], owner["kind"]), "other")
            return f"{kind}/{metadata.get('namespace') or 'default'}/{owner['name']}"
    return ""
