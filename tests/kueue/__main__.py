"""`make kueue`: checks that Kueue's binary and manifests were named, and runs the scenarios."""

import os
import sys
from pathlib import Path

import pytest

from tests.kueue.guide import VERSION

NEEDS = f"""\
These scenarios run a real Kueue, which Berth does not ship. They are written for Kueue {VERSION}.

    make kueue KUEUE=path/to/manager KUEUE_MANIFESTS=path/to/manifests.yaml [ARGS="-k topology"]

KUEUE            Kueue's controller manager, for this machine. It is /manager in Kueue's image.
KUEUE_MANIFESTS  The manifests.yaml of the same release, or the folder config/default of its source.
"""


def mistake():
    for name in ("KUEUE", "KUEUE_MANIFESTS"):
        if not os.environ.get(name):
            return f"{name} is not set"
        path = Path(os.environ[name]).expanduser().absolute()
        if not path.exists():
            return f"{name} names {path}, which does not exist"
        if name == "KUEUE" and not (path.is_file() and os.access(path, os.X_OK)):
            return f"{name} names {path}, which is not an executable file"
        os.environ[name] = str(path)
    return None


if __name__ == "__main__":
    if cause := mistake():
        print(f"{cause}.\n\n{NEEDS}", end="", file=sys.stderr)
        sys.exit(2)
    sys.exit(
        pytest.main([str(Path(__file__).parent), "-v", "-o", "python_files=*_scenarios.py", *sys.argv[1:]])
    )
