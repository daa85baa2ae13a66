"""Short ways to write a KubeSchedulerConfiguration."""

from itertools import count

import yaml

HEADER = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
_SERIAL = count()


def profile(name="mine", plugins=None, **args):
    """Each further keyword argument is a plugin's name, with its arguments."""
    configured = [{"name": plugin, "args": own} for plugin, own in args.items()]
    return {"schedulerName": name, "plugins": plugins, "pluginConfig": configured}


def off(*names):
    return {"disabled": [{"name": name} for name in names]}


def on(*names, **weights):
    return {"enabled": [{"name": name, "weight": weights.get(name)} for name in (*names, *weights)]}


def written(directory, *profiles, **fields):
    path = directory / f"config-{next(_SERIAL)}.yaml"
    path.write_text(yaml.safe_dump(HEADER | {"profiles": list(profiles)} | fields, sort_keys=False))
    return path
