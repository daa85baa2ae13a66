"""A pod's part in a gang, in whichever of the three ways the pod names it."""

import re
from enum import StrEnum
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

from berth.model.base import Part, Raw, controller_of
from berth.model.limits import GANG_NAME, GANG_SIZE
from berth.model.requests.topology import TopologyRequest

SIZE_ANNOTATION = "berth/gang-size"
NAME_ANNOTATION = "berth/gang"
COSCHEDULING_LABEL = "scheduling.x-k8s.io/pod-group"
VOLCANO_ANNOTATIONS = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")
ROLE_KEY = "volcano.sh/task-spec"

_KEY_PREFIX = "gang:"
_LONGEST_QUOTED = 40


class Source(StrEnum):
    """What makes pods one gang."""

    CONTROLLER = "controller"
    NAME = "name"
    COSCHEDULING = "coscheduling"
    VOLCANO = "volcano"


class GangName(NamedTuple):
    namespace: str
    source: Source
    name: str
    uid: str = ""
    """The controller's, so that a successor of the same name has a gang of its own."""

    @property
    def key(self) -> str:
        """Has no slash, so it can stand wherever a request's UID does."""
        return _KEY_PREFIX + ":".join(quote(part, safe="") for part in self)

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.name}"

    @classmethod
    def of(cls, key: str) -> Self:
        namespace, source, name, uid = map(unquote, key.removeprefix(_KEY_PREFIX).split(":"))
        return cls(namespace, Source(source), name, uid)


def is_gang_key(text: str) -> bool:
    return text.startswith(_KEY_PREFIX)


def has_pod_group(key: str) -> bool:
    return key.split(":", 3)[2] in (Source.COSCHEDULING, Source.VOLCANO)


def gang_title(holder: str) -> str:
    """For a message about the holder of some room. Empty if that is a request's UID, and not a gang's key."""
    return f"gang {GangName.of(holder).title}" if is_gang_key(holder) else ""


class Controller(Part):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""


class Membership(Part):
    key: str
    """That of the gang's `GangName`."""
    size: int = 0
    """0 if the pod leaves it to its PodGroup, or to the other members."""
    role: str = ""
    """Its entry in Volcano's `minTaskMember`."""
    topology: TopologyRequest = TopologyRequest()
    controller: Controller = Controller()
    problem: str = ""
    """What is wrong with its annotations."""


def cut_membership(metadata: Raw) -> Raw | None:
    """`Membership` as JSON. Berth's own annotations count before any PodGroup."""
    annotations, labels = metadata.get("annotations") or {}, metadata.get("labels") or {}
    namespace = metadata.get("namespace") or "default"
    name = (annotations.get(NAME_ANNOTATION) or "").strip()
    if name or SIZE_ANNOTATION in annotations:
        fields = _annotated(namespace, name, annotations.get(SIZE_ANNOTATION), metadata)
    elif name := labels.get(COSCHEDULING_LABEL):
        fields = _named(namespace, Source.COSCHEDULING, name)
    elif name := annotations.get(VOLCANO_ANNOTATIONS[0]) or annotations.get(VOLCANO_ANNOTATIONS[1]):
        fields = _named(namespace, Source.VOLCANO, name)
        fields["role"] = annotations.get(ROLE_KEY) or labels.get(ROLE_KEY)
    else:
        return None
    fields["topology"] = TopologyRequest.cut(metadata).model_dump(exclude_defaults=True)
    fields["controller"] = _controller(metadata)
    return {name: value for name, value in fields.items() if value}


def _annotated(namespace: str, name: str, stated_size: str | None, metadata: Raw) -> Raw:
    size, problem = _size(stated_size)
    if name:
        fields = _named(namespace, Source.NAME, name)
    elif controller := _controller(metadata):
        fields = {"key": GangName(namespace, Source.CONTROLLER, controller["name"], controller["uid"]).key}
    else:
        alone = GangName(namespace, Source.CONTROLLER, metadata.get("name", ""), metadata.get("uid", ""))
        fields = {"key": alone.key}
        if size > 1:
            problem = (
                f"{SIZE_ANNOTATION} on a pod with no controller needs {NAME_ANNOTATION}, to name its gang"
            )
    return fields | {"size": size, "problem": problem or fields.get("problem")}


def _named(namespace: str, source: Source, name: str) -> Raw:
    return {
        "key": GangName(namespace, source, name[: GANG_NAME.most + 1]).key,
        "problem": GANG_NAME.excess(len(name)),
    }


def _size(text: str | None) -> tuple[int, str]:
    """The size and no problem, or else 0 and the problem."""
    if text is None:
        return 0, ""
    shown = text if len(text) <= _LONGEST_QUOTED else f"{text[:_LONGEST_QUOTED]}..."
    if not (number := re.fullmatch(r"\s*\+?0*([1-9][0-9]*)\s*", text)):
        return 0, f'{SIZE_ANNOTATION} is "{shown}": write a whole number above 0'
    if len(number[1]) > len(str(GANG_SIZE.most)) or int(number[1]) > GANG_SIZE.most:
        return 0, f'{SIZE_ANNOTATION} is "{shown}", which exceeds Berth\'s limit of {GANG_SIZE.most:,}'
    return int(number[1]), ""


def _controller(metadata: Raw) -> Raw | None:
    owner = controller_of(metadata)
    return {field: owner.get(field, "") for field in ("apiVersion", "kind", "name", "uid")} if owner else None
