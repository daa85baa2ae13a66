"""What rules and scores have in common: a name in a profile, and arguments from it."""

from typing import Any, ClassVar

from berth.scheduler_config import Section


class Arguments(Section):
    """A plugin's `args` in a profile's `pluginConfig`. Fields are written there in camelCase."""


class Plugin:
    """Each profile makes its own instance. It keeps no state: what it works out belongs in a `View`."""

    plugin: ClassVar[str]
    """Its name in a KubeSchedulerConfiguration. Rules and scores may share one. By default, the class's."""
    Args: ClassVar[type[Arguments]] = Arguments
    """Those that share a name and take arguments share this too."""
    annotations: ClassVar[tuple[str, ...]] = ()
    """The annotations that it reads, of pods or of nodes. Berth keeps no others."""
    labels: ClassVar[tuple[str, ...]] = ()
    """The keys of the pod labels that it reads. Pods that differ only in other labels are decided as one."""
    opt_in: ClassVar[bool] = False
    """Whether it runs only in the profiles that enable it."""

    def __init_subclass__(cls) -> None:
        cls.plugin = vars(cls).get("plugin", cls.__name__)

    def __init__(self, args: Arguments | None = None) -> None:
        self.args: Any = args or self.Args()
