from tests.state.conftest import redis  # noqa: F401
