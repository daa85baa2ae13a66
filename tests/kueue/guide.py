"""docs/kueue.md and examples/kueue/, as the tests read them."""

import re

import yaml

from tests.support.processes import ROOT

VERSION = "0.19.2"
GUIDE = ROOT / "docs" / "kueue.md"
EXAMPLES = ROOT / "examples" / "kueue"


def recipes():
    """The shell commands under each heading that has any."""
    sections = (each.partition("\n") for each in re.split(r"^## ", GUIDE.read_text(), flags=re.M)[1:])
    found = {
        title: "".join(re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S)) for title, _, text in sections
    }
    return {title: commands for title, commands in found.items() if commands}


def example(name):
    """The objects of an example file, by kind."""
    return {each["kind"]: each for each in yaml.safe_load_all((EXAMPLES / name).read_text())}


def parameters_of(job):
    """The parameters that Kueue passes on from a Job's annotations."""
    prefix, annotations = "provreq.kueue.x-k8s.io/", job["metadata"].get("annotations", {})
    return {key.removeprefix(prefix): value for key, value in annotations.items() if key.startswith(prefix)}
