"""Asks the API server what someone may do. A review is answered and never stored."""

from collections.abc import Iterable

from berth.kube.api import Api, Call
from berth.kube.permissions import Permission

_REVIEWS = "/apis/authorization.k8s.io/v1"


def denied(api: Api, wanted: Iterable[Permission], user: str | None = None) -> list[Permission]:
    """What `user`, by default the caller, may not do, one verb at a time."""
    single = [
        each._replace(verbs=(verb,), names=(name,) if name else ())
        for each in wanted
        for verb in each.verbs
        for name in each.names or ("",)
    ]
    replies = api.send_all([_review(each, user) for each in single])
    return [
        each for each, reply in zip(single, replies, strict=True) if not reply.checked()["status"]["allowed"]
    ]


def _review(permission: Permission, user: str | None) -> Call:
    resource, _, subresource = permission.resource.partition("/")
    attributes = {
        "group": permission.group,
        "resource": resource,
        "subresource": subresource,
        "verb": permission.verbs[0],
        "namespace": permission.namespace,
        "name": "".join(permission.names),
    }
    if user is None:
        return Call(
            "POST", f"{_REVIEWS}/selfsubjectaccessreviews", {"spec": {"resourceAttributes": attributes}}
        )
    groups = ["system:authenticated"]
    if user.startswith("system:serviceaccount:"):
        groups += ["system:serviceaccounts", f"system:serviceaccounts:{user.split(':')[2]}"]
    spec = {"resourceAttributes": attributes, "user": user, "groups": groups}
    return Call("POST", f"{_REVIEWS}/subjectaccessreviews", {"spec": spec})
