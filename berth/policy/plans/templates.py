"""The pods that Kubernetes' own controllers make of a manifest."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from berth.errors import FieldPath, Mistake
from berth.model.base import Raw
from berth.model.requests.labels import JOB_NAME
from berth.model.requests.record import MOST_PODS


class Template(NamedTuple):
    """Alike pods, as their controller would create them."""

    name: str
    metadata: Raw
    spec: Raw
    size: int
    path: FieldPath
    """Where the manifest has it."""
    controller: str = ""
    """Its name. Empty for a bare pod."""

    @property
    def annotations(self) -> Raw:
        return self.metadata.get("annotations") or {}

    def marked(self, field: str, added: Mapping[str, str]) -> "Template":
        """With more `labels` or `annotations`. Its own prevail."""
        return self._replace(metadata=self.metadata | {field: {**added, **(self.metadata.get(field) or {})}})

    def with_claims(self, claims: list[Raw]) -> "Template":
        """A StatefulSet's pods each get new claims, just as with ephemeral volumes."""
        own = {
            (claim.get("metadata") or {}).get("name"): {"ephemeral": {"volumeClaimTemplate": claim}}
            for claim in claims
        }
        volumes = {volume.get("name"): volume for volume in self.spec.get("volumes") or ()} | own
        listed = [each | {"name": name} for name, each in volumes.items()]
        return self._replace(spec=self.spec | {"volumes": listed})


def at(raw: Raw, path: FieldPath) -> Any:
    value: Any = raw
    for depth, step in enumerate(path):
        if isinstance(step, str) and step not in value:
            raise Mistake(path[:depth], f"{step} is missing")
        value = value[step]
    return value


def count_at(raw: Raw, path: FieldPath, field: str, default: int = 1) -> int:
    count: int = at(raw, path).get(field, default)
    if not 0 <= count <= MOST_PODS:
        raise Mistake((*path, field), f"{count:,} is outside the limits of 0 and {MOST_PODS:,}")
    return count


def template_at(raw: Raw, path: FieldPath, size: int, name: str = "") -> Template:
    spec, own = at(raw, (*path, "spec")), raw["metadata"]["name"]
    return Template(name or own, at(raw, path).get("metadata") or {}, spec, size, path, own)


def job_at(raw: Raw, path: FieldPath, name: str = "") -> Template:
    """The pods that the Job with the spec at `path` runs at once."""
    size = count_at(raw, path, "parallelism")
    return template_at(
        raw, (*path, "template"), min(size, max(at(raw, path).get("completions", size), 0)), name
    )


def pod(raw: Raw) -> Iterator[Template]:
    yield Template(raw["metadata"]["name"], raw["metadata"], at(raw, ("spec",)), 1, ("spec",))


def job(raw: Raw) -> Iterator[Template]:
    path: FieldPath = ("spec", "jobTemplate", "spec") if raw["kind"] == "CronJob" else ("spec",)
    yield job_at(raw, path).marked("labels", dict.fromkeys(JOB_NAME, raw["metadata"]["name"]))


def replicas(raw: Raw) -> Iterator[Template]:
    template = template_at(raw, ("spec", "template"), count_at(raw, ("spec",), "replicas"))
    if raw["kind"] == "Deployment":
        template = template.marked("labels", {"pod-template-hash": "planned"})
    yield template.with_claims(raw["spec"].get("volumeClaimTemplates") or [])
