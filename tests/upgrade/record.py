"""`pytest tests/upgrade/record.py` runs the last release, and notes its public surface in `RECORD`."""

import json
import subprocess
import sys

from tests.upgrade import surface
from tests.upgrade.release import RECORD
from tests.upgrade.scene import SETTINGS, Scene

_SETTINGS_AND_ROLES = """
import json
from berth.kube.permissions import permissions, rbac_rules
from berth.settings import Settings
needed = permissions(Settings(provider="sandbox"))
roles = {"ClusterRole": rbac_rules(needed), "Role": rbac_rules(needed, "kube-system")}
print(json.dumps({"settings": Settings().model_dump(mode="json"), "roles": roles}))
"""


def test_record(last_release, cluster, replicas):
    replica = replicas.start(source=last_release, **SETTINGS).wait_ready()
    Scene(cluster, replica)

    def python(*words, **options):
        command = [sys.executable, *words]
        return subprocess.run(command, cwd=last_release, stdout=subprocess.PIPE, text=True, **options).stdout

    def ask(*words):
        return python("-m", "berth_cli", *words, env=replica.env)

    seen = {
        "flags": surface.flags(ask),
        "routes": surface.routes(replica),
        "metrics": surface.metrics(replica),
        "json": surface.json_keys(ask),
    }
    assert all(seen.values())
    record = json.loads(python("-c", _SETTINGS_AND_ROLES)) | {part: sorted(seen[part]) for part in seen}
    RECORD.write_text(json.dumps(record, indent=1) + "\n")
