"""Pods that mount volumes, and a few nodes for them."""

from berth.model.pod import Pod
from berth_cli.sandbox.objects import node, pod
from tests.volumes.objects import mounts

NODES = (node("a", zone="east"), node("b", zone="east"), node("c", zone="west"))


def user(name, *sources, **options):
    return pod(name, volumes=mounts(*sources), **options)


def stand_in(name, *sources):
    """A pod that only stands for a template."""
    return Pod.cut(user(name, *sources) | {"metadata": {"name": name, "uid": name}})
