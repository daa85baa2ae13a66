"""The `berth up` processes of one test."""

from berth_cli.sandbox.replica import Replica


class Replicas(list):
    def __init__(self, kubeconfig, redis_url, directory):
        self._defaults = {"kubeconfig": kubeconfig, "redis_url": redis_url}
        self._directory = directory

    def start(self, **options):
        """Start a replica without waiting for it. `options` are those of `Replica`."""
        log = self._directory / f"replica-{len(self)}.log"
        self.append(Replica(log=log, **self._defaults | options))
        return self[-1]
