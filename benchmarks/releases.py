"""Earlier commits of Berth, exported from the repository's history to run beside this one."""

import compileall
import subprocess
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
HOME = REPOSITORY / ".bench"
_PACKAGES = ("berth", "berth_cli", "state", "tasks", "workers")


def exported(commit: str) -> Path:
    """The folder with that commit's files."""
    found = _git("rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}")
    folder = HOME / "releases" / found.decode().strip()
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        subprocess.run(["tar", "-x", "-C", draft], input=_git("archive", folder.name), check=True)
        precompile(draft)
        draft.rename(folder)
    return folder


def precompile(source: Path) -> None:
    """As an installation does. Otherwise a start would be timed with the compiler's work."""
    for package in _PACKAGES:
        compileall.compile_dir(source / package, quiet=1)


def _git(*arguments: str) -> bytes:
    done = subprocess.run(["git", "-C", REPOSITORY, *arguments], capture_output=True)
    if done.returncode:
        cause = done.stderr.decode().strip()
        raise LookupError(f"`git {' '.join(arguments)}` failed ({cause}): name another with --release")
    return done.stdout
