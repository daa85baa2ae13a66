"""Finds out from the cluster which labels a request's pods will have beyond those of their template."""

from collections.abc import Sequence

from berth.model.pod import Pod
from berth.model.requests.labels import JOB_NAME
from berth.model.requests.request import Request
from berth.model.requests.unbound import UnboundPod
from berth.model.selectors import Requirement, Selector
from berth.model.shape import Shape
from berth.placement.peers.counts import PodCounts
from berth.placement.peers.query import Scope, query_for
from berth.placement.snapshot import Snapshot
from berth.placement.time_limit import paced


def shared_labels(gated: Sequence[UnboundPod], template: Shape, size: int) -> dict[str, str]:
    """Those that all the pods have which the template stands for."""
    sized = [shape for pod in paced(gated) if pod.requests == template.requests and (shape := pod.shape)]
    alike = [shape for shape in sized if _is_placed_alike(shape, template)] or sized
    if len(alike) < (1 if size == 1 else 2):  # one pod alone does not show which of its labels are its own
        return {}
    return dict(set(alike[0].labels.items()).intersection(*(shape.labels.items() for shape in alike)))


def presumed_job_name(snapshot: Snapshot, request: Request, template: Shape) -> dict[str, str]:
    """A template that keeps away from the pods of one Job, of which none runs, is taken for that Job's.

    A wrong guess spreads the booking wider than it need be, which may make it wait. The opposite mistake
    would promise room that the pods cannot use.
    """
    if len(request.pod_sets) > 1 or not template.labels.keys().isdisjoint(JOB_NAME):
        return {}
    selectors = [each.label_selector for each in template.affinity.pod_anti_affinity.required]
    selectors += [each.label_selector for each in template.topology_spread_constraints]
    named = {
        (each.key, value)
        for selector in filter(None, selectors)
        for each in selector.match_expressions
        if each.key in JOB_NAME and each.operator == "In"
        for value in each.values
    }
    if len({value for _, value in named}) != 1:
        return {}
    key, name = min(named)
    selector = Selector(match_expressions=(Requirement(key=key, operator="In", values=(name,)),))
    stranger = Pod(template, uid="", name="")  # it is of no booking, so no slot counts
    query = query_for([Scope((request.namespace,))], [selector])
    running = snapshot.view(PodCounts).count(query, with_terminating=False, attracting=stranger)
    return {} if running.total else {key: name}


def _is_placed_alike(pod: Shape, template: Shape) -> bool:
    """Kueue adds its flavor's node selector to the template."""
    return (
        pod.affinity == template.affinity
        and pod.topology_spread_constraints == template.topology_spread_constraints
        and pod.ports == template.ports
        and pod.node_selector.items() <= template.node_selector.items()
    )
