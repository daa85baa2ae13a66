"""`berth doctor`."""

from collections.abc import Callable
from functools import partial

from rich.text import Text

from berth.kube.api import Api, ApiError
from berth.model.kinds import SERVER, read
from berth.model.server import NEWEST_KNOWN
from berth.settings import Settings, masked
from berth_cli.ask import checks
from berth_cli.ask.checks import Finding
from berth_cli.ask.gpus import check_gpus
from berth_cli.ask.node_groups import check_node_groups
from berth_cli.ask.output import Page, print_data, styled
from berth_cli.ask.schedulers import Schedulers
from berth_cli.ask.site import cluster_of

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


class Check(Finding):
    name: str


def run(settings: Settings, user: str | None, form: str) -> bool:
    """Whether no check failed."""
    with cluster_of(settings) as api:
        found = [_made("API server", partial(_check_server, api))]
        schedulers = Schedulers(api, settings)
        of_the_cluster: dict[str, Callable[[], Finding]] = {
            "Permissions": partial(checks.check_permissions, api, settings, user),
            "Request CRD": partial(checks.check_request_crd, api),
            "NeonVM CRDs": partial(checks.check_vm_crds, api),
            "Autoscaler": partial(checks.check_autoscaler, api, settings),
            "Name": schedulers.check_name,
            "Shared nodes": schedulers.check_nodes,
            "Fenced pool": partial(checks.check_fence, api),
            "GPUs": partial(check_gpus, api, settings),
        }
        if settings.provider == "cluster-api":
            of_the_cluster["Node groups"] = partial(check_node_groups, api, settings)
        if found[0].level == "ok":
            found += [_made(name, check) for name, check in of_the_cluster.items()]
    found.append(_made("Redis", partial(checks.check_redis, settings)))
    if form in ("json", "yaml"):
        print_data(found, form)
    else:
        page = Page()
        for each in found:
            lead = Text.assemble(styled(f"{each.level:6}", _COLOURS[each.level]), f"{each.name:13}")
            page.prose(each.seen, lead)
            page.prose(each.cure, styled(f"{'Cure: ':>25}", "bold"))
    return all(each.level != "fail" for each in found)


def _made(name: str, check: Callable[[], Finding]) -> Check:
    try:
        finding = check()
    except ApiError as error:
        cure = "Ask again as someone who may read that." if error.status == 403 else "Ask again."
        finding = Finding(level="warn", seen=f"Not checked: {error}.", cure=cure)
    return Check(name=name, **dict(finding))


def _check_server(api: Api) -> Finding:
    server = masked(api.host)
    try:
        api.get("/api")  # unlike the version, this needs credentials
        said = api.get("/version") or {}
    except ApiError as error:
        cure = (
            "Renew the credentials in your kubeconfig." if error.status in (401, 403) else "Check KUBECONFIG."
        )
        return Finding(level="fail", seen=f"{server} cannot be used: {error}.", cure=cure)
    seen = f"Kubernetes {said.get('gitVersion', 'of an unknown version')} at {server}."
    if (version := read(SERVER, said)[0]) and version.minor > NEWEST_KNOWN:
        seen += f" Berth knows the fields of 1.{NEWEST_KNOWN}, so a pod with a newer one may stay pending."
        return Finding(level="warn", seen=seen, cure="Upgrade Berth.")
    return Finding(level="ok", seen=seen)
