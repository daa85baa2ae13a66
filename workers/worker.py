"""The worker role."""

from berth.settings import Settings
from tasks.app import run_worker


def run(settings: Settings) -> None:
    run_worker(settings)
