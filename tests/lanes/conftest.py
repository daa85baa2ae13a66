from tests.state.conftest import desk, redis  # noqa: F401
