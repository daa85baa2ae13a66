"""kube-scheduler's Lease, written by the test."""

from datetime import UTC, datetime, timedelta

WHERE = {"name": "kube-scheduler", "namespace": "kube-system"}
THEIRS = {"scheduler": "default-scheduler"}


def renew(cluster, holder="master-1", duration=3600, skew=0):
    """Without a holder, it is released. `skew` is how many seconds the holder's clock is ahead."""
    at = (datetime.now(UTC) + timedelta(seconds=skew)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = {"holderIdentity": holder, "leaseDurationSeconds": duration, "renewTime": at}
    if cluster.find("Lease", **WHERE):
        cluster.patch("Lease", changes={"spec": spec}, **WHERE)
    else:
        cluster.create(
            {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": WHERE, "spec": spec}
        )


def release(cluster):
    renew(cluster, holder="", duration=1)
