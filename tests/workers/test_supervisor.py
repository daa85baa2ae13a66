import os
import re
import signal
import sys
from pathlib import Path

import pytest

from berth_cli.sandbox.process import Process
from tests.support.processes import descendants, running
from tests.support.waiting import eventually
from workers.supervisor import next_pause

PROGRAM = """
import logging, os, signal, sys, time
from berth.errors import UserError
from workers.supervisor import Supervisor

def stay(name, on_sigterm):
    signal.signal(signal.SIGTERM, on_sigterm)
    print(f"{name} is {os.getpid()}.", flush=True)
    time.sleep(600)

def fail(error):
    raise error

roles = {
    "polite": lambda: stay("polite", lambda *_: sys.exit(print("polite said goodbye"))),
    "clumsy": lambda: stay("clumsy", lambda *_: sys.exit(3)),
    "deaf": lambda: stay("deaf", signal.SIG_IGN),
    "buggy": lambda: fail(KeyError("a bug")),
    "misled": lambda: fail(UserError("a wrong setting")),
}
logging.basicConfig(format="%(message)s")
try:
    since = Supervisor({name: roles[name] for name in sys.argv[2:]}, grace=float(sys.argv[1])).run()
finally:
    print("cleaned up")
print("killed", [name for name, seconds in since.items() if seconds < 600])
"""


@pytest.fixture
def supervise(tmp_path):
    started = []

    def start(*roles, grace=60):
        command = [sys.executable, "-c", PROGRAM, str(grace), *roles]
        started.append(Process(command, tmp_path / "log", cwd=Path(__file__).parents[2]))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def pid_of(supervisor, role, start=0):
    return int(eventually(lambda: re.findall(rf"{role} is (\d+)\.", supervisor.output())[start]))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP], ids=lambda n: n.name)
def test_a_stop_signal_is_a_clean_stop(supervise, number):
    supervisor = supervise("polite")
    child = pid_of(supervisor, "polite")
    if number == signal.SIGTERM or signal.getsignal(number) == signal.SIG_IGN:
        os.kill(supervisor.pid, signal.SIGTERM)
    else:
        supervisor.signal_group(number)
    eventually(lambda: supervisor.exit_code == 0)
    assert supervisor.output().splitlines()[1:] == ["polite said goodbye", "cleaned up", "killed []"]
    assert not running([child])


def test_a_role_that_will_not_stop_is_killed_after_the_grace(supervise):
    supervisor = supervise("deaf", grace=0.2)
    child = pid_of(supervisor, "deaf")
    os.kill(supervisor.pid, signal.SIGTERM)
    eventually(lambda: supervisor.exit_code == 0)
    assert "killed ['deaf']" in supervisor.output()
    assert not running([child])


def test_a_role_that_fails_as_it_stops_is_named(supervise):
    supervisor = supervise("clumsy")
    pid_of(supervisor, "clumsy")
    os.kill(supervisor.pid, signal.SIGTERM)
    eventually(lambda: supervisor.exit_code == 0)
    assert "clumsy exited with status 3 as it stopped" in supervisor.output()
    assert "killed ['clumsy']" in supervisor.output()


def test_a_dead_role_is_started_again_and_the_others_are_left_alone(supervise):
    supervisor = supervise("polite", "deaf")
    other = pid_of(supervisor, "polite")
    os.kill(pid_of(supervisor, "deaf"), signal.SIGKILL)
    assert {pid_of(supervisor, "deaf", start=1), other} == descendants(supervisor.pid)
    assert "deaf was killed by signal 9" in supervisor.output()


def test_a_failing_role_backs_off_and_never_runs_the_supervisors_clean_up(supervise):
    supervisor = supervise("buggy", "misled")
    eventually(lambda: supervisor.output().count("again in 0.5 s") == 2)
    output = supervisor.output()
    assert "KeyError: 'a bug'" in output
    assert "misled exited with status 2" in output
    assert "UserError" not in output
    assert "cleaned up" not in output


def test_no_role_outlives_a_killed_supervisor(supervise):
    supervisor = supervise("polite", "deaf")
    children = [pid_of(supervisor, role) for role in ("polite", "deaf")]
    os.kill(supervisor.pid, signal.SIGKILL)
    eventually(lambda: not running(children))


@pytest.mark.parametrize(("last", "lived", "pause"), [(0, 1, 0.25), (2, 1, 4), (8, 1, 10), (10, 60, 0.25)])
def test_the_pause_doubles_to_a_limit_and_a_healthy_run_resets_it(last, lived, pause):
    assert next_pause(last, lived) == pause
