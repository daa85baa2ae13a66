"""Programs from conda-forge, installed once into a per-user cache.

Any number of processes may ask at once: one installs while the others wait, and an installation
that was interrupted is never taken for a finished one.
"""

import asyncio
import fcntl
import os
import re
import shutil
import sys
from pathlib import Path

from berth.errors import UserError

CHANNEL = "conda-forge"


def install(*specs: str) -> Path:
    """Return a `bin` directory holding the packages that `specs` name, such as "etcd" or "etcd=3.4"."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "berth"
    prefix = cache / re.sub(r"[^\w.+-]+", "-", "+".join(specs))
    finished = prefix / ".finished"
    if not finished.exists():
        try:
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = (cache / f"{prefix.name}.lock").open("w")
        except OSError as error:
            raise UserError(
                f"cannot write to {cache} ({error.strerror}); set XDG_CACHE_HOME to a writable folder"
            ) from error
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not finished.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_download(specs, prefix))
                finished.touch()
    return prefix / "bin"


async def _download(specs: tuple[str, ...], prefix: Path) -> None:
    wanted = ", ".join(specs)
    try:
        import rattler
    except ImportError as error:
        raise UserError(
            f"installing {wanted} needs Berth's extra `sandbox`; add it with: pip install py-rattler"
        ) from error
    print(f"Installing {wanted} from {CHANNEL} into {prefix}", file=sys.stderr, flush=True)
    try:
        records = await rattler.solve([CHANNEL], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
    except Exception as error:  # rattler's errors share no base class
        cause = " ".join(str(error).split())
        raise UserError(
            f"cannot install {wanted} from {CHANNEL} ({cause}); check the version and the network"
        ) from error
