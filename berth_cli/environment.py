"""Keeps variables that were meant for another program from steering the libraries inside Berth."""

import os

LIBRARY_VARIABLES = (
    # Celery: the broker, the result backend, a config module, the loader, the pool, logging, debugging
    "CELERY_",
    "C_BENCH",
    "C_IMPDEBUG",
    "C_REMDEBUG",
    "C_STRICT_APP",
    "C_WARN_APP",
    "C_WNOCONF",
    "DJANGO_SETTINGS_MODULE",  # a worker would set that project up
    "TIMER_DEBUG",
    "USE_FAST_LOCALS",
    # billiard: how workers are forked, and what SIGTERM means to them
    "FORKED_BY_MULTIPROCESSING",
    "MP_LOG",
    "MP_MAIN_FILE",
    "REMAP_SIGTERM",
    # kombu: logging, and its pools' limits
    "KOMBU_",
    "DISABLE_TRACEBACKS",
    # Flower: FLOWER_UNAUTHENTICATED_API would open its API to every web page
    "FLOWER_",
    # prometheus_client: metrics would go to another program's files
    "PROMETHEUS_MULTIPROC_DIR",
    "prometheus_multiproc_dir",
)
"""How their names start. Kubernetes's, proxies' and TLS's variables are not among them: Berth obeys those."""


def drop_library_variables() -> None:
    """Call it before those libraries are imported, since that is when they read some."""
    for name in [name for name in os.environ if name.startswith(LIBRARY_VARIABLES)]:
        del os.environ[name]
