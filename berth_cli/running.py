"""Lets a user's other terminals find a Berth whose Redis is private.

The note lies in a temporary folder that only that user can enter, and goes when the process does.
"""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from berth.kube.credentials import load_credentials
from berth.settings import Settings
from berth_cli.sandbox.process import private_directory

_NOTE = "running.json"
_UNSHARED = {
    "context",
    "flower_auth",
    "flower_password_file",
    "kubeconfig",
    "neon_config",
    "scheduler_config",
}


class Running(BaseModel):
    server: str
    kubeconfig: str | None
    context: str | None
    settings: dict[str, Any]


@contextmanager
def announced(settings: Settings) -> Iterator[None]:
    credentials = load_credentials(settings.kubeconfig, settings.context)
    paths = settings.kubeconfig or os.environ.get("KUBECONFIG", "")
    absolute = [os.path.abspath(os.path.expanduser(path)) for path in paths.split(os.pathsep) if path]
    note = Running(
        server=credentials.host,
        kubeconfig=os.pathsep.join(absolute) or None,
        context=credentials.context,
        settings=settings.model_dump(mode="json", exclude=_UNSHARED, exclude_defaults=True),
    )
    with private_directory() as folder:
        (folder / _NOTE).touch(0o600)
        (folder / _NOTE).write_text(note.model_dump_json())
        yield


def running_here() -> list[Running]:
    """This user's, the oldest first."""
    found = []
    for folder in Path(tempfile.gettempdir()).glob("berth-*"):
        with suppress(OSError, ValueError):  # another sort of folder, or one that is coming or going
            about = folder.lstat()
            if about.st_uid == os.getuid() and stat.S_ISDIR(about.st_mode) and not about.st_mode & 0o077:
                found.append((about.st_mtime, Running.model_validate_json((folder / _NOTE).read_bytes())))
    return [note for _, note in sorted(found, key=lambda each: each[0])]
