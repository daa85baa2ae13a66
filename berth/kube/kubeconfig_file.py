"""Changes a kubeconfig safely, while other Berth processes and kubectl use it too."""

import errno
import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_LOGIN_SECONDS = 60.0
_KUBECTL_SECONDS = 3.0
_PAUSE = 0.02
_SPARE_BYTES = 32 * 1024


@contextmanager
def one_login_at_a_time(path: Path) -> Iterator[None]:
    """An issuer may end a login whose refresh token is used twice, so Berth's processes take turns.

    The lock is on the folder, since the file gets replaced. It ends with its process.
    """
    folder = os.open(path.resolve().parent, os.O_RDONLY)
    try:
        if not _retried(lambda: fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB), _LOGIN_SECONDS):
            raise ValueError(f"another process of Berth has been logging in for {_LOGIN_SECONDS:g} s")
        yield
    finally:
        fcntl.flock(folder, fcntl.LOCK_UN)  # a child that was forked meanwhile would keep it
        os.close(folder)


@contextmanager
def prepared_to_edit(path: Path) -> Iterator[Callable[[Callable[[bytes], bytes]], None]]:
    """Gives a function that edits the file, once. Whatever is likely to stop that raises here instead."""
    real, lock = path.resolve(), Path(f"{path}.lock")
    if not _retried(lambda: _raise_if_there(lock), _KUBECTL_SECONDS):
        raise FileExistsError(errno.EEXIST, f"{lock} exists: remove it, unless kubectl is running")
    real.open("r+b").close()
    descriptor, name = tempfile.mkstemp(prefix=f".{real.name}.", dir=real.parent)
    try:
        with open(descriptor, "wb") as draft:
            own = real.stat()
            with suppress(PermissionError):  # under sudo, the file must stay its user's
                os.fchown(descriptor, own.st_uid, own.st_gid)
            draft.write(bytes(own.st_size + _SPARE_BYTES))  # a full disk shows now
            draft.flush()

            def edit(change: Callable[[bytes], bytes]) -> None:
                with _kubectls_lock(lock):
                    _overwrite(draft, change(real.read_bytes()))
                    _replace(real, Path(name))

            yield edit
    finally:
        Path(name).unlink(missing_ok=True)


@contextmanager
def _kubectls_lock(lock: Path) -> Iterator[None]:
    """Held only for the write, since kubectl does not wait for it. A new token is saved even without it."""
    is_ours = False
    with suppress(OSError):
        is_ours = _retried(lambda: lock.touch(0o600, exist_ok=False), _KUBECTL_SECONDS)
    try:
        yield
    finally:
        if is_ours:
            lock.unlink(missing_ok=True)


def _replace(real: Path, draft: Path) -> None:
    shutil.copymode(real, draft)
    try:
        draft.replace(real)
    except OSError:  # such as a file that is mounted into a container
        with real.open("r+b") as file:
            _overwrite(file, draft.read_bytes())


def _overwrite(file: IO[bytes], content: bytes) -> None:
    file.seek(0)
    file.write(content)
    file.truncate()
    os.fsync(file.fileno())


def _raise_if_there(lock: Path) -> None:
    if lock.exists():
        raise FileExistsError


def _retried(take: Callable[[], None], seconds: float) -> bool:
    """Whether a lock was had in time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(BlockingIOError, FileExistsError):
            take()
            return True
        time.sleep(_PAUSE)
    return False
