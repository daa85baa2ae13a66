"""The client's models do not say which strings are quantities. The API server does."""

import json
import re

from berth.kube.schema import fields_of, is_described
from berth.model.kinds import KINDS

QUANTITY = "io.k8s.apimachinery.pkg.api.resource.Quantity"


def test_a_field_takes_a_bare_number_exactly_where_the_api_server_reads_a_quantity(cluster):
    definitions = cluster.call("GET", "/openapi/v2")["definitions"]
    roots = {
        (f"{each['group']}/{each['version']}".lstrip("/"), each["kind"]): name
        for name, definition in definitions.items()
        for each in definition.get("x-kubernetes-group-version-kind", ())
    }
    kinds = {(kind.resource.api_version, kind.resource.kind) for kind in KINDS.values() if not kind.optional}
    waiting = [(f"V1{kind}", roots[version, kind]) for version, kind in kinds if is_described(version, kind)]
    seen, ours, theirs = set(), set(), set()
    while waiting:
        model, name = waiting.pop()
        if model in seen:
            continue
        seen.add(model)
        for field, described in definitions[name].get("properties", {}).items():
            sort = re.sub(r"List\[|Dict\[str, |\]", "", fields_of(model).get(field, "object"))
            below = re.findall(r'"#/definitions/(.+?)"', json.dumps(described))
            if sort in ("quantity", "resources"):
                ours.add((model, field))
            if below == [QUANTITY]:
                theirs.add((model, field))
            elif sort[0].isupper():
                waiting.append((sort, *below))
    assert ours == theirs
    assert {"V1ResourceClaim", "V1PersistentVolumeSpec", "V1Container"} <= seen
