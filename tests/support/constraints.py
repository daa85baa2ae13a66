"""Short ways to write a pod's placement rules. Each gives keyword arguments for `objects.pod`."""

from berth_cli.sandbox.objects import HOST, ZONE

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def term(app, key=HOST, **fields):
    """Selects the pods whose label `app` has this value."""
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def near(*terms):
    return {"affinity": {"podAffinity": {REQUIRED: list(terms)}}}


def avoiding(*terms):
    return {"affinity": {"podAntiAffinity": {REQUIRED: list(terms)}}}


def liking(term, weight=1):
    """A negative weight makes it anti-affinity."""
    side = "podAffinity" if weight > 0 else "podAntiAffinity"
    return {"affinity": {side: {PREFERRED: [{"weight": abs(weight), "podAffinityTerm": term}]}}}


def skew(app, key=ZONE, **fields):
    return {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **term(app, key, **fields)}


def spread(*skews):
    return {"topologySpreadConstraints": list(skews)}


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def on_nodes(*terms):
    """Each term is a list of expressions. Those on `metadata.name` match the node's name."""

    def written(expressions):
        fields = [each for each in expressions if each["key"] == "metadata.name"]
        return {
            "matchFields": fields,
            "matchExpressions": [each for each in expressions if each not in fields],
        }

    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(map(written, terms))}}}}


def container(
    name="main", port=None, *, sidecar=False, protocol="TCP", address="", image="pause", **requests
):
    ports = [{"containerPort": 8, "hostPort": port, "protocol": protocol, "hostIP": address}] if port else []
    made = {"name": name, "image": image, "ports": ports, "resources": {"requests": requests}}
    return made | ({"restartPolicy": "Always"} if sidecar else {})


def listening(port, **options):
    return {"containers": [container(port=port, **options)]}
