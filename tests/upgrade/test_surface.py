"""What worked with the last release works with this one. These tests need no git history."""

from berth.kube.permissions import READS
from berth.settings import Settings
from tests.support.waiting import eventually
from tests.upgrade import surface
from tests.upgrade.release import recorded, with_its_roles
from tests.upgrade.scene import SETTINGS, Scene


def lost(part, seen):
    return sorted(set(recorded(part)) - seen)


def test_its_commands_have_their_flags(ask):
    assert not lost("flags", surface.flags(lambda *words: ask(*words).out))


def test_its_settings_have_their_defaults_and_are_read(monkeypatch):
    old = recorded("settings")
    assert Settings().model_dump(mode="json", include=set(old)) == old
    given = {name: value for name, value in old.items() if value not in (None, "", [])}
    for name, value in given.items():
        monkeypatch.setenv(
            f"BERTH_{name.upper()}", ",".join(value) if isinstance(value, list) else str(value)
        )
    assert Settings().model_dump(mode="json", exclude_unset=True) == given


def test_a_kind_that_its_roles_do_not_cover_is_optional():
    rules = [rule for rule in recorded("roles")["ClusterRole"] if "watch" in rule["verbs"]]
    covered = {(*rule["apiGroups"], resource) for rule in rules for resource in rule["resources"]}
    assert {(each.group, each.resource) for each in READS if not each.optional} <= covered


def test_its_routes_metrics_and_json_keys_are_served_under_its_roles(
    cluster, replicas, live, monkeypatch, tmp_path
):
    replica = replicas.start(kubeconfig=with_its_roles(cluster, tmp_path), **SETTINGS).wait_ready()
    Scene(cluster, replica)
    for name in ("BERTH_REDIS_URL", "BERTH_PROVIDER"):
        monkeypatch.setenv(name, replica.env[name])

    def nothing_is_lost():
        missing = [
            *lost("routes", surface.routes(replica)),
            *lost("metrics", surface.metrics(replica)),
            *lost("json", surface.json_keys(lambda *words: live(*words).out)),
        ]
        assert not missing, "\n".join(missing)
        return True

    eventually(nothing_is_lost)
