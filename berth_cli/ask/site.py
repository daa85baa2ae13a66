"""Finds the cluster and the Berth that a command is about."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from berth.errors import UserError
from berth.kube.api import Api, ApiError
from berth.kube.credentials import DEFAULT_KUBECONFIG, load_credentials
from berth.kube.listing import Listing, list_kinds
from berth.model.base import Slim, SlimModel
from berth.model.gangs.membership import is_gang_key
from berth.model.hold import Hold, HoldState
from berth.model.kinds import GROUP_KINDS, KINDS, NODES, PODS, UNSERVED, Kind, Reading
from berth.model.requests.booking import request_of
from berth.placement.snapshot import Snapshot
from berth.policy.survey import Survey, survey
from berth.settings import Settings, load_settings, masked
from berth_cli.ask.output import note
from berth_cli.running import running_here
from state.changes import catch_up
from state.ledger_settings import with_running_settings
from state.reading import live_ledger
from state.status import read_status
from state.store import Store


def find_settings(**flags: str | None) -> Settings:
    """The user's settings. With no Redis named, those of their own Berth for this cluster, if one runs."""
    settings = load_settings(**flags)
    if settings.redis_url or not (running := running_here()):
        return settings
    own = {"kubeconfig": settings.kubeconfig, "context": settings.context}
    if len(running) == 1 and not _names_a_cluster(settings):
        return load_settings(
            **running[0].settings, kubeconfig=running[0].kubeconfig, context=running[0].context
        )
    with suppress(UserError):
        server = load_credentials(settings.kubeconfig, settings.context).host
        if found := next((each for each in running if each.server == server), None):
            return load_settings(**found.settings, **own)
    return settings


def no_berth(settings: Settings) -> str:
    if settings.redis_url:
        where = (
            f'Redis at {masked(settings.redis_url)} has no ledger under the prefix "{settings.key_prefix}"'
        )
        return f"no Berth is running here: {where}"
    if paths := [each.kubeconfig for each in running_here() if each.kubeconfig]:
        return f"no Berth is running here for this cluster; for another, export KUBECONFIG={paths[0]}"
    return "no Berth is running here: start `berth up`, or set BERTH_REDIS_URL to reach one elsewhere"


@contextmanager
def cluster_of(settings: Settings) -> Iterator[Api]:
    """Any failure of the API server becomes a `UserError`."""
    with Api(settings.kubeconfig, settings.context) as api:
        try:
            yield api
        except ApiError as error:
            verb = "answered" if error.status > 0 else "cannot be reached"
            raise UserError(f"the API server at {masked(api.host)} {verb}: {error}") from None


@contextmanager
def ledger_of(settings: Settings) -> Iterator[Store | None]:
    if settings.redis_url:
        with live_ledger(settings.redis_url, settings.key_prefix) as store:
            yield store
    else:
        yield None


def is_current(store: Store) -> bool:
    """Whether the ledger is complete, and a running Berth keeps it so."""
    status = read_status(store)
    return status.gate_open and bool(status.replicas)


def why_not_current(store: Store | None) -> str:
    status = read_status(store) if store else None
    if not (status and status.replicas):
        return "no running Berth was found"
    return "Berth is rebuilding its ledger" if status.is_rebuilding else "Berth is not ready"


def picture(settings: Settings, kinds: Collection[Kind[Slim]] = KINDS.values()) -> Snapshot:
    """The running Berth's ledger or, failing that, what the API server says of these kinds."""
    with ledger_of(settings) as store:
        if store and is_current(store):
            return catch_up(store, Snapshot(settings))
        cause = why_not_current(store)
    return from_the_api(settings, cause, kinds).snapshot


def from_the_api(settings: Settings, cause: str, kinds: Collection[Kind[Slim]] = KINDS.values()) -> Survey:
    """What stands in for the ledger. A note gives the `cause`."""
    with cluster_of(settings) as api:
        found = listed(api, kinds)
    note(f"{cause}, so this is read from the API server alone")
    return survey(found.readings, settings)


def kept_in_the_ledger(settings: Settings) -> list[Hold]:
    """The room that the API server cannot tell of: Bindings in flight, nominations, and gangs' slots."""
    with suppress(UserError), ledger_of(settings) as store:  # `running_settings` has told of any error
        if store and is_current(store):
            snapshot = catch_up(store, Snapshot(settings))
            return [*snapshot.nominations.values()] + [
                hold
                for hold in snapshot.holds.values()
                if hold.state is HoldState.BINDING
                or (hold.state is HoldState.SLOT and is_gang_key(request_of(hold.id)))
            ]
    return []


def running_settings(settings: Settings) -> Settings:
    """Those of the running Berth, or the user's own if none runs."""
    try:
        with ledger_of(settings) as store:
            return with_running_settings(store, settings) if store else settings
    except UserError as error:
        note(f"going by your own settings, and not the running Berth's: {error}")
        return settings


def listed(api: Api, kinds: Collection[Kind[Slim]]) -> Listing:
    """Nodes and pods must be readable. Any other kind that is forbidden is left out, with a note."""
    listing = list_kinds(api, kinds)
    if needed := [kind.name for kind in (NODES, PODS) if kind in listing.forbidden]:
        raise UserError(f"you may not list {' or '.join(needed)} across the cluster: ask for that permission")
    if listing.forbidden:
        names = sorted({kind.resource.plural for kind in listing.forbidden})
        note(f"you may not list these, so they are left out: {', '.join(names)}")
    # A pod that names a PodGroup is an ordinary pod where those cannot be read.
    unserved = [
        Reading(UNSERVED, kind.name, SlimModel())
        for kind in GROUP_KINDS.values()
        if kind in kinds and (kind in listing.forbidden or not api.serves(kind.resource))
    ]
    return listing._replace(readings=[*listing.readings, *unserved])


def namespace_of(api: Api, given: str | None) -> str:
    return given or api.transport.credentials.namespace


def _names_a_cluster(settings: Settings) -> bool:
    ambient = os.environ.get("KUBECONFIG") or os.environ.get("KUBERNETES_SERVICE_HOST")
    named = settings.kubeconfig or settings.context or ambient
    return bool(named) or os.path.exists(os.path.expanduser(DEFAULT_KUBECONFIG))
