from tests.ask.conftest import ask, live  # noqa: F401
from tests.gangs.conftest import office  # noqa: F401
