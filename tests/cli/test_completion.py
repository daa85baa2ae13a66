"""`berth completion` rests on two private functions of Typer."""

import pytest

from berth_cli.commands.completion import Shell
from tests.ask.conftest import ask  # noqa: F401


@pytest.mark.parametrize("shell", Shell)
def test_each_shells_script_asks_in_a_way_that_berth_answers(ask, shell, monkeypatch):  # noqa: F811
    script = ask("completion", shell).out
    assert "_BERTH_COMPLETE" in script
    assert f"complete_{shell}" in script
    asked = {
        "_BERTH_COMPLETE": f"complete_{shell}",
        "COMP_WORDS": "berth doc",
        "COMP_CWORD": "1",
        "_TYPER_COMPLETE_ARGS": "berth doc",
        "_TYPER_COMPLETE_WORD_TO_COMPLETE": "doc",
        "_TYPER_COMPLETE_FISH_ACTION": "get-args",
    }
    for name, value in asked.items():
        monkeypatch.setenv(name, value)
    offered = ask().out
    assert ("doctor" in offered, "sandbox" in offered) == (True, False)
