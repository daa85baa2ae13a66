from tests.ask.conftest import ask, live, plan

__all__ = ["ask", "live", "plan"]
