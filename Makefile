# Each target sets up .venv with what it needs.
PYTHON ?= python3
# Not from the environment, where CLUSTER often names a real one.
CLUSTER := examples/nodes.yaml
ENGINE ?= docker
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# Tests start Berth hundreds of times. With this set, each start would compile it again.
unexport PYTHONDONTWRITEBYTECODE
# The order of sets decides ties, so a seeded test repeats itself only with this seed too.
PYTEST := PYTHONHASHSEED=$(or $(PYTHONHASHSEED),0) $(BIN)/pytest

.PHONY: help sandbox demo test quick lint chaos kueue containers bench installed ci

help: ## list the targets
	@sed -n 's/^\([a-z]*\):.*## \(.*\)/make \1\t\2/p' Makefile | expand -t 16

sandbox: .venv/sandbox.done ## run a local cluster with Berth as its scheduler (CLUSTER=FILE for your own nodes)
	@$(BIN)/berth sandbox --up --cluster "$(CLUSTER)" --write-env sandbox.env $(ARGS)

demo: .venv/sandbox.done ## run Berth and a workload on a local control plane
	@$(BIN)/berth demo $(ARGS)

# Many tests wait for leases and servers, so three processes keep two cores busy.
test: lint ## lint, check types and layers, and run every test
	$(PYTEST) --numprocesses 3 --dist loadfile $(ARGS)

SLOW := ask/test_against_the_scheduler.py ask/test_operators.py ask/test_why_waits.py benchmarks \
	cli/test_watchdog.py deploy/test_chart.py devices/test_rule.py gangs kube/test_logins.py \
	kube/test_watch_faults.py line/test_order.py model/test_parsers.py neon/test_interleavings.py page \
	placement/test_counts.py requests/test_brute_force.py requests/test_consumers.py \
	requests/test_displacing.py requests/test_job_stories.py requests/test_moving.py \
	requests/test_preemptors.py requests/test_quiet.py requests/test_quota.py requests/test_races.py \
	requests/test_rechecks.py requests/test_replacements.py sandbox/test_command.py state/test_failover.py \
	state/test_ingest_bounds.py state/test_invariants.py

quick: .venv/test.done ## run the fast tests, which need no API server
	$(PYTEST) --numprocesses 2 -m "not cluster" -k "not fakeredis" $(SLOW:%=--ignore=tests/%) $(ARGS)

lint: .venv/test.done ## ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

chaos: .venv/test.done ## strike two replicas with 200 random faults (ARGS=--help for the choices)
	$(BIN)/python -m tests.chaos $(ARGS)

kueue: .venv/test.done ## run scenarios on a real Kueue (needs KUEUE=BINARY KUEUE_MANIFESTS=FILE)
	@$(BIN)/python -m tests.kueue $(ARGS)

containers: .venv/test.done ## build the images and check docker-compose.yml (ENGINE=docker or ENGINE=podman)
	$(BIN)/python -m tests.containers --engine "$(ENGINE)"

bench: .venv/bench.done ## measure Berth beside kube-scheduler (ARGS=--help for the choices)
	$(BIN)/python -m benchmarks $(ARGS)

installed: ## check that the last commit works when installed outside the checkout
	PYTHON=$(PYTHON) bash .ci/installed

ci: installed test ## all that CI runs

.venv/%.done: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Berth and its extra '$*' into .venv"
	@$(INSTALL) --editable ".[$*]"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Berth needs Python 3.11 or later; name one, as in: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv .venv
