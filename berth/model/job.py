"""A Job, for how many pods it still means to run, and the name by which a pod knows its controller."""

from typing import Self

from berth.model.base import Raw, SlimModel, controller_of

_WATCHED = {
    ("batch/v1", "Job"): "jobs",
    ("apps/v1", "ReplicaSet"): "replicasets",
    ("apps/v1", "StatefulSet"): "statefulsets",
    ("v1", "ReplicationController"): "replicationcontrollers",
}
_ENDINGS = frozenset({"Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"})


class Job(SlimModel):
    most: int = 0
    """At most how many pods it runs at once. 0 once it has ended or is suspended."""
    wanted: int = 0
    """The same, less those that its finished pods have made needless. It may lead or lag their events."""
    has_successors: bool = False
    """Whether a pod that succeeds may be followed by another."""
    needless: int = 0
    """How many fewer pods it wants than at its full width, because too few completions are left."""
    uid: str = ""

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
        width = min(parallelism, completions)
        left = completions - succeeded - _count(status.get("failedIndexes") or "")
        wanted = min(width, max(left, 0))
        # Unless all that it wants are ready, a pod that it counts as finished may still look alive.
        most = wanted if status.get("ready", 0) >= wanted else width
        return cls(
            most=most,
            wanted=wanted,
            has_successors=completions > width,
            needless=width - wanted,
            uid=raw["metadata"].get("uid", ""),
        )


def _count(indexes: str) -> int:
    """Of a list such as `1,3-5`."""
    ranges = (each.split("-") for each in indexes.split(",") if each)
    return sum(int(ends[-1]) - int(ends[0]) + 1 for ends in ranges)


def cut_job(metadata: Raw) -> str:
    """`kind/namespace/name` of a pod's controller. A kind that Berth watches has its name in the ledger."""
    if not (owner := controller_of(metadata)):
        return ""
    kind = _WATCHED.get((owner["apiVersion"], owner["kind"]), "other")
    return f"{kind}/{metadata.get('namespace') or 'default'}/{owner['name']}"
