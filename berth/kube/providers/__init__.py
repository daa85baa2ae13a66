"""Who adds nodes. A provider reads what it needs when it is asked, so an unused one costs nothing."""

from berth.kube.api import Api
from berth.kube.providers.cluster_api import ClusterApi
from berth.kube.providers.placeholders import Placeholders
from berth.kube.providers.provider import Provider
from berth.kube.providers.sandbox import Sandbox
from berth.settings import Settings

_PROVIDERS: dict[str, type[Provider]] = {
    "cluster-api": ClusterApi,
    "placeholders": Placeholders,
    "sandbox": Sandbox,
}


def provider_for(settings: Settings, api: Api, now: float) -> Provider:
    return _PROVIDERS[settings.provider](settings, api, now)
