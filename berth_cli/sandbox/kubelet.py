"""A stand-in for every node's kubelet. It runs no containers, and reports on pods as if it did."""

import math
import re
import time
from datetime import UTC, datetime
from typing import NamedTuple

from berth_cli.sandbox.client import MERGE_PATCH, Client, Manifest
from berth_cli.sandbox.controller import Controller

RUN_SECONDS = "sandbox.berth/run-seconds"
EXIT_CODE = "sandbox.berth/exit-code"
JOB_SECONDS = 10

_NUMBER = r"\d{1,9}(?:\.\d+)?"
_SLEEP = re.compile(rf"(?:\S*sh -c )?(?:\S*/)?sleep ({_NUMBER}|inf|infinity)([smhd]?)")
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_TERMINATED = 143  # by SIGTERM
_RESTART_SECONDS = 2


class Run(NamedTuple):
    seconds: float
    exit_code: int


class Kubelet(Controller):
    """`job_seconds` is how long a Job's pod runs if it does not say."""

    def __init__(self, client: Client, job_seconds: float = math.inf) -> None:
        super().__init__(client, "/api/v1/pods", "spec.nodeName!%3D")
        self._job_seconds = job_seconds

    def end(self, pod: str, namespace: str = "default", phase: str = "Succeeded") -> None:
        status = _ended(self.client.get("Pod", pod, namespace), int(phase != "Succeeded"))
        self.client.patch_status("Pod", pod, status, namespace)

    def reconcile(self, item: Manifest) -> float | None:
        if "deletionTimestamp" in item["metadata"]:
            self._terminate(item)
        elif item["status"]["phase"] in ("Pending", "Running"):
            return self._run(item)
        return None

    def _run(self, pod: Manifest) -> float | None:
        is_pending = pod["status"]["phase"] == "Pending"
        try:
            run = run_of(pod, self._job_seconds)
        except ValueError as error:
            if is_pending:
                waiting = {"waiting": {"reason": "CreateContainerConfigError", "message": str(error)}}
                self._report(pod, {"containerStatuses": _containers(pod, waiting)})
            return None
        if is_pending:
            self._report(pod, _running(pod))
            return None
        policy = pod["spec"]["restartPolicy"]
        if policy == "Always" or run.seconds == math.inf:
            return None
        restarts = policy == "OnFailure" and run.exit_code != 0
        seconds = max(run.seconds, _RESTART_SECONDS) if restarts else run.seconds
        if (left := datetime.fromisoformat(_started_at(pod)).timestamp() + seconds - time.time()) > 0:
            return left
        self._report(pod, _running(pod, restarted=True) if restarts else _ended(pod, run.exit_code))
        return None

    def _terminate(self, pod: Manifest) -> None:
        metadata = pod["metadata"]
        if metadata.get("finalizers") and pod["status"]["phase"] in ("Pending", "Running"):
            self._report(pod, _ended(pod, _TERMINATED))  # the Job controller and Kueue wait for its phase
        elif metadata.get("deletionGracePeriodSeconds"):
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            self.client.call("DELETE", self._path_of(pod), options)

    def _report(self, pod: Manifest, status: Manifest) -> None:
        changes = {"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status}
        self.client.call("PATCH", f"{self._path_of(pod)}/status", changes, MERGE_PATCH)

    def _path_of(self, pod: Manifest) -> str:
        return self.client.path("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])


def run_of(pod: Manifest, job_seconds: float) -> Run:
    """How the pod's containers end: as its annotations say, else by a `sleep` command, else by its owner."""
    annotations = pod["metadata"].get("annotations", {})
    code = annotations.get(EXIT_CODE, "0").strip()
    if not re.fullmatch(r"[0-9]{1,3}", code) or int(code) > 255:
        raise ValueError(f"{EXIT_CODE} must be a whole number from 0 to 255, and is {code[:40]!r}")
    if (seconds := annotations.get(RUN_SECONDS)) is not None:
        if not re.fullmatch(_NUMBER, seconds.strip()):
            raise ValueError(f"{RUN_SECONDS} must be a number of seconds, and is {seconds[:40]!r}")
        return Run(float(seconds), int(code))
    container = pod["spec"]["containers"][0]
    command = " ".join([*container.get("command", ()), *container.get("args", ())])
    if sleep := _SLEEP.fullmatch(command.strip()):
        return Run(float(sleep[1]) * _UNITS[sleep[2]], int(code))
    is_of_job = any(owner["kind"] == "Job" for owner in pod["metadata"].get("ownerReferences", ()))
    return Run(job_seconds if is_of_job or EXIT_CODE in annotations else math.inf, int(code))


def _running(pod: Manifest, *, restarted: bool = False) -> Manifest:
    now = _now()
    return {
        "phase": "Running",
        "startTime": pod["status"].get("startTime", now),
        "conditions": _conditions(pod, "True"),
        "containerStatuses": _containers(pod, {"running": {"startedAt": now}}, restarted=restarted),
    }


def _ended(pod: Manifest, exit_code: int) -> Manifest:
    end = {"exitCode": exit_code, "reason": "Error" if exit_code else "Completed"}
    times = {"startedAt": _started_at(pod), "finishedAt": _now()}
    return {
        "phase": "Failed" if exit_code else "Succeeded",
        "conditions": _conditions(pod, "False"),
        "containerStatuses": _containers(pod, {"terminated": end | times}),
    }


def _conditions(pod: Manifest, ready: str) -> list[Manifest]:
    own = {"Initialized": "True", "ContainersReady": ready, "Ready": ready}
    others = [each for each in pod["status"].get("conditions", ()) if each["type"] not in own]
    return others + [
        {"type": key, "status": value, "lastTransitionTime": _now()} for key, value in own.items()
    ]


def _containers(pod: Manifest, state: Manifest, *, restarted: bool = False) -> list[Manifest]:
    restarts = _first_container(pod).get("restartCount", 0) + restarted
    shared = {"state": state, "ready": "running" in state, "restartCount": restarts}
    return [{"name": each["name"], "image": each["image"], **shared} for each in pod["spec"]["containers"]]


def _started_at(pod: Manifest) -> str:
    running = _first_container(pod).get("state", {}).get("running", {})
    return str(running.get("startedAt") or pod["metadata"]["creationTimestamp"])


def _first_container(pod: Manifest) -> Manifest:
    first: Manifest = (pod["status"].get("containerStatuses") or [{}])[0]
    return first


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
