PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

# The tests start hundreds of Python processes, and each would compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-offline sim triggers lint recordings sequences soak differential forecast fixes bench sweep guards installs kubelets image

demo: $(READY)  ## Strand a member on real kubelets, heal it, undo that, and read its file again
	@$(BIN)/python -m tests.lab.demo

# The control planes are most of the CPU time. With one thread each and less collecting, they take less.
test: $(READY)  ## Every test, the lab's included
	GOMAXPROCS=1 GOGC=400 $(BIN)/pytest -n 5 --dist loadfile --no-loadscope-reorder

test-offline: $(READY)  ## The tests that need no control plane
	$(BIN)/pytest -n 2 -m "not lab"

kubelets: $(READY)  ## The incidents on real kubelets, at the default timers: a quarter of an hour, mostly idle
	CI=true $(BIN)/pytest tests/lab/test_kubelets.py --default-timers --verbose --capture=no

sim: $(READY)  ## Simulate many seeds on all cores; SEEDS says how many
	$(BIN)/python -m tests.sim $(SEEDS:%=--seeds %)

triggers: $(READY)  ## Measure how often an outage's trigger is the fault that the simulator injected
	$(BIN)/python -m tests.sim.triggers $(SEEDS:%=--seeds %)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.typing $(BIN)/lint-imports

recordings: $(READY)  ## Capture recordings/ again; NAMES picks some
	$(BIN)/python -m tests.lab.capture $(NAMES)

sequences: $(READY)  ## Capture again what a real kubelet writes, which the stand-ins are held to
	$(BIN)/python -m tests.lab.sequences

soak: $(READY)  ## 30 minutes of churn under a small size cap: memory must stay flat
	$(BIN)/python -m tests.lab.soak

differential: $(READY)  ## Compare the diagnosis with three real schedulers; SEEDS and VERSIONS pick some
	for version in $(or $(VERSIONS),1.30.3 1.32.3 1.34.3); do \
		LAB_KUBERNETES_VERSION=$$version $(BIN)/python -m tests.lab.differential $(SEEDS) || exit; \
	done

fixes: $(READY)  ## Paste the fixes that why prints, on a real control plane; SEEDS picks some cases
	$(BIN)/python -m tests.lab.fixes $(SEEDS)

forecast: $(READY)  ## Carry out what `fleetlog check` foretells, on 100 random clusters; SEEDS picks others
	$(BIN)/python -m tests.lab.forecast $(SEEDS)

bench: $(READY)  ## Measure beside other tools, which it installs; ROWS picks some
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python -m tests.bench $(ROWS)

sweep: $(READY)  ## Every fault at every step of a handoff and a deletion, then pairs of them
	$(BIN)/python -m tests.sim.sweep

guards: $(READY)  ## Remove each safety guard in turn and see which test notices; NAMES picks some
	$(BIN)/python -m tests.sim.guards $(NAMES)

installs: $(READY)  ## Heal a member with a wheel and with a git URL of the last commit, each in a clean environment
	$(BIN)/python -m tests.lab.installs

image: $(READY)  ## Build deploy/Containerfile, install the chart on real kubelets, and let its Pod heal a member
	$(BIN)/pytest tests/lab/image/running_chart.py

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	@touch $@
