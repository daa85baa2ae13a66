"""Profiles: the rules and scores that apply to a pod, by its `schedulerName`.

They are put together as kube-scheduler does it. `multiPoint` amends the default list of plugins, and each
extension point then amends what that list gives it.
"""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from berth.errors import FieldPath, Mistake, UserError
from berth.model.shape import Shape
from berth.placement.plugin import Arguments, Plugin
from berth.placement.registry import CORE, PREEMPTION, RETIRED, arguments_of, plugins
from berth.placement.rule import Rule
from berth.placement.score import NodeScore, OverridingScore, Score, Weights
from berth.placement.snapshot import Snapshot
from berth.scheduler_config import API_VERSION, PluginSet, Point, ProfileConfig, SchedulerConfig
from berth.settings import Settings

A = TypeVar("A", bound=Arguments)
P = TypeVar("P", bound=Plugin)

_ALL = "*"
_MOST_REMEMBERED = 64


class Scoring(NamedTuple):
    """A profile's scores, each with its weight."""

    alone: tuple[tuple[NodeScore, int], ...]
    """Those that judge each node alone."""
    relative: tuple[tuple[Score, int], ...]
    overriding: tuple[OverridingScore, ...]

    @classmethod
    def of(cls, scores: list[tuple[Score, int]]) -> "Scoring":
        return cls(
            tuple((score, weight) for score, weight in scores if isinstance(score, NodeScore)),
            tuple(
                (score, weight)
                for score, weight in scores
                if not isinstance(score, NodeScore | OverridingScore)
            ),
            tuple(score for score, _ in scores if isinstance(score, OverridingScore)),
        )

    @property
    def scores(self) -> list[tuple[Score, int]]:
        return [*self.alone, *self.relative, *((score, 1) for score in self.overriding)]


class Profile(NamedTuple):
    rules: tuple[Rule, ...]
    """In the order in which they run."""
    scoring: Scoring
    preempts: bool

    def arguments(self, sort: type[A]) -> A:
        """For the writes that follow a decision."""
        return next((rule.args for rule in self.rules if isinstance(rule.args, sort)), None) or sort()

    def adjusted(self, shape: Shape) -> Shape:
        for rule in _adjusting(self.rules):
            shape = rule.adjust(shape)
        return shape


class Profiles(NamedTuple):
    named: dict[str, Profile]
    default: Profile

    def of(self, shape: Shape) -> Profile:
        return self.named.get(shape.scheduler, self.default)


_of_snapshot = WeakKeyDictionary[Snapshot, Profiles]()


def profile_of(snapshot: Snapshot, shape: Shape) -> Profile:
    if (profiles := _of_snapshot.get(snapshot)) is None:
        profiles = _of_snapshot[snapshot] = load_profiles(snapshot.settings)
    return profiles.of(shape)


def rules_for(snapshot: Snapshot, shape: Shape) -> tuple[Rule, ...]:
    return profile_of(snapshot, shape).rules


def adjusted(snapshot: Snapshot, shape: Shape) -> Shape:
    """The shape by which a pending pod or a template is judged and charged."""
    return profile_of(snapshot, shape).adjusted(shape)


@lru_cache(maxsize=_MOST_REMEMBERED)
def _adjusting(rules: tuple[Rule, ...]) -> list[Rule]:
    return [rule for rule in rules if type(rule).adjust is not Rule.adjust]


@lru_cache(maxsize=_MOST_REMEMBERED)
def packed(scoring: Scoring, weights: Weights) -> Scoring:
    """The scores that fill nodes one by one, by these resources."""
    changed = [(score.when_packing(weights), weight) for score, weight in scoring.scores]
    return Scoring.of([(score, weight) for score, weight in changed if score])


def load_profiles(settings: Settings) -> Profiles:
    """Raises `UserError` for a broken plugin, or for what Berth cannot honour in the file."""
    named, default = _built(settings.scheduler_config)
    named = {name: _usable(profile, settings, name) for name, profile in named.items()}
    default = _usable(default, settings)
    if settings.bin_packing:
        default = default._replace(scoring=packed(default.scoring, settings.bin_packing))
    return Profiles(named, default)


def _usable(profile: Profile, settings: Settings, name: str = "") -> Profile:
    """Without the scores that lack a setting. It is a mistake to enable one of those by name."""
    config = (
        settings.scheduler_config.profiles[name] if settings.scheduler_config and name else ProfileConfig()
    )
    enabled = {each.name for point in config.plugins for each in config.at(point).enabled}
    for score, _ in profile.scoring.scores:
        if score.plugin in enabled and (cure := score.lacks(settings)):
            raise UserError(f'the profile "{name}" enables {score.plugin}, which has nothing to do: {cure}')
    scores = [(score, weight) for score, weight in profile.scoring.scores if not score.lacks(settings)]
    return profile._replace(scoring=Scoring.of(scores))


def ignored_fields(config: SchedulerConfig) -> list[str]:
    """What the file sets that has no meaning in Berth."""
    found = list(config.ignored_fields())
    for profile in config.profiles.values():
        for each in profile.plugin_config:
            ignored = arguments_of(each.name).ignored & each.args.keys()
            found += [f"{each.name}'s {field}" for field in sorted(ignored)]
    return list(dict.fromkeys(found))


@lru_cache(maxsize=_MOST_REMEMBERED)
def _built(config: SchedulerConfig | None) -> Profiles:
    default = _Builder(ProfileConfig(), ()).profile()
    if config is None:
        return Profiles({}, default)
    with config.document.blamed():
        named = {
            name: _Builder(profile, ("profiles", index)).profile()
            for index, (name, profile) in enumerate(config.profiles.items())
        }
    return Profiles(named, default)


class _Builder:
    def __init__(self, config: ProfileConfig, path: FieldPath) -> None:
        self._config, self._path = config, path
        self._plugins = plugins()

    def profile(self) -> Profile:
        self._check_names()
        args = dict(self._arguments())
        self._check_core()
        rules = [self._made(part, args) for part in self._rules()]
        scores = [
            (self._made(part, args), weight or part.weight)
            for name, weight in self._enabled("score").items()
            for part in self._plugins[name]
            if issubclass(part, Score)
        ]
        return Profile(tuple(rules), Scoring.of(scores), PREEMPTION in self._enabled("postFilter"))

    def _rules(self) -> list[type[Rule]]:
        every = [part for parts in self._plugins.values() for part in parts if issubclass(part, Rule)]
        first, order = self._enabled("preFilter"), list(self._enabled("filter"))
        rules = [
            *(part for part in every if part.runs_first and (part.required or part.plugin in first)),
            *(part for name in order for part in every if part.plugin == name and not part.runs_first),
        ]
        for part in every:
            if part.required and part not in rules:
                raise self._needed(part.plugin, "filter", "without it, the same room is handed out twice")
        for part in rules:
            for point in ("reserve", "preBind") if part.pre_bind is not Rule.pre_bind else ():
                if part.plugin not in self._enabled(point):
                    raise self._needed(part.plugin, point, "its filter relies on it, so disable both or none")
        return rules

    def _enabled(self, point: Point) -> dict[str, int]:
        """The plugins at an extension point, in order, with their weights. 0 leaves a score its own.

        Among them may be plugins that have nothing to do there.
        """
        defaults = {name: 0 for name, parts in self._plugins.items() if not any(p.opt_in for p in parts)}
        everywhere = self._config.at("multiPoint")
        listed = _without(defaults, everywhere) | self._weights(everywhere)
        inherited, own = _without(listed, self._config.at(point)), self._weights(self._config.at(point))
        overriding = {name: weight for name, weight in own.items() if name in inherited}
        return overriding | inherited | own

    def _weights(self, given: PluginSet) -> dict[str, int]:
        """As for kube-scheduler, a default plugin that is listed with no weight gets 1."""
        return {
            each.name: each.weight or (0 if any(part.opt_in for part in self._plugins[each.name]) else 1)
            for each in given.enabled
        }

    def _arguments(self) -> Iterator[tuple[str, Arguments]]:
        seen = set()
        for index, each in enumerate(self._config.plugin_config):
            path = (*self._path, "pluginConfig", index)
            if each.name not in self._plugins:
                raise self._unknown(each.name, path)
            if each.name in seen:
                raise Mistake((*path, "name"), f'"{each.name}" is configured twice')
            seen.add(each.name)
            header = {"apiVersion": API_VERSION, "kind": f"{each.name}Args"}
            for field, wanted in header.items():
                if each.args.get(field, wanted) != wanted:
                    raise Mistake((*path, "args", field), f"expected {wanted}")
            fields = {field: value for field, value in each.args.items() if field not in header}
            yield each.name, arguments_of(each.name).read(fields, (*path, "args"))

    def _made(self, part: type[P], args: dict[str, Arguments]) -> P:
        try:
            if part.Args is Arguments:
                return part()
            return part(
                args.get(part.plugin) or part.Args.read({}, (*self._path, "pluginConfig", part.plugin))
            )
        except Mistake:
            raise
        except Exception as error:
            cause = f'the plugin "{part.plugin}" is broken: {type(error).__name__}: {error}'
            raise Mistake(self._path, cause) from None

    def _check_names(self) -> None:
        for point in self._config.plugins:
            path, given = (*self._path, "plugins", point), self._config.at(point)
            for index, each in enumerate(given.disabled):
                if each.name not in (_ALL, *self._plugins, *RETIRED):
                    raise self._unknown(each.name, (*path, "disabled", index))
            for index, each in enumerate(given.enabled):
                place = (*path, "enabled", index)
                if each.name not in self._plugins:
                    raise self._unknown(each.name, place)
                if any(other.name == each.name for other in given.enabled[:index]):
                    raise Mistake(place, f'"{each.name}" is enabled twice')
                if not self._can_run(each.name, point):
                    raise Mistake(place, f'"{each.name}" is not a {point} plugin')

    def _can_run(self, name: str, point: Point) -> bool:
        if name in CORE:
            return point in ("multiPoint", CORE[name]) or (name, point) == (PREEMPTION, "preEnqueue")
        sort = {"filter": Rule, "score": Score}.get(point, Plugin)
        return point not in ("queueSort", "bind") and any(issubclass(p, sort) for p in self._plugins[name])

    def _check_core(self) -> None:
        for name, point in CORE.items():
            if point in ("queueSort", "bind") and name not in self._enabled(point):
                raise self._needed(name, point, "Berth has no other")

    def _needed(self, name: str, point: Point, why: str) -> Mistake:
        """Points at the entry that turns the plugin off."""
        places: list[FieldPath] = [
            (*self._path, "plugins", where, "disabled", index)
            for where in (point, "multiPoint")
            for index, each in enumerate(self._config.at(where).disabled)
            if each.name in (name, _ALL)
        ]
        place = places[0] if places else (*self._path, "plugins", point)
        return Mistake(place, f'"{name}" cannot be turned off at {point}: {why}')

    def _unknown(self, name: str, path: FieldPath) -> Mistake:
        close = get_close_matches(name[:100], self._plugins, n=1, cutoff=0.8)
        hint = f'did you mean "{close[0]}"?' if close else "install its package, or take it out"
        return Mistake((*path, "name"), f'unknown plugin "{name[:100]}": {hint}')


def _without(listed: dict[str, int], given: PluginSet) -> dict[str, int]:
    disabled = {each.name for each in given.disabled}
    return {} if _ALL in disabled else {name: w for name, w in listed.items() if name not in disabled}
