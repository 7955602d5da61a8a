# Needs only Python 3.11 or later. Everything is installed in .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip --quiet --disable-pip-version-check
FOLDERS := api sensor detector datasets trainer appliance

# The editable install links each file, so it is made again when the list of files changes.
FILES := $(shell find $(FOLDERS) -type f ! -name '*.pyc' | sort | cksum | cut -d' ' -f1)
LINKED := .venv/linked-$(FILES)

# A file's tests share a worker, and with it their fixtures. Each worker has a core, so BLAS gets one thread.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist loadfile
SLOW := process or system or quality

# Without cached bytecode, each process that a test or a benchmark starts is a second slower.
unexport PYTHONDONTWRITEBYTECODE

BENCHMARKS := speed logs memory live soak console fleet

.PHONY: demo test test-all lint bench bench-detection bench-loop model clean

demo: $(LINKED)
	$(BIN)/exfilwatch demo

test: $(LINKED) .venv/dev
	$(PYTEST) -m "not ($(SLOW))" $(ARGS)

test-all: test
	$(PYTEST) -m "$(SLOW)" $(ARGS)

lint: $(LINKED) .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every benchmark runs, and the target fails at the end if any missed its figure.
bench: $(LINKED) .venv/dev
	@status=0; for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || status=1; done; exit $$status

bench-detection: $(LINKED) .venv/model
	$(BIN)/python benchmarks/real_traffic.py ../shared/traffic
	$(BIN)/python benchmarks/detection.py

bench-loop: $(LINKED)
	@status=0; for name in loop diagnosis; do $(BIN)/python benchmarks/$$name.py || status=1; done; exit $$status

model: $(LINKED) .venv/model
	$(BIN)/python -m exfilwatch.trainer.starter ../shared/traffic .

clean:
	rm -rf .venv build dist *.egg-info

$(LINKED): pyproject.toml constraints.txt | .venv
	$(PIP) install -c constraints.txt -e . --config-settings editable_mode=strict
	rm -f .venv/linked-*
	touch $@

.venv/dev .venv/model: pyproject.toml constraints.txt | $(LINKED)
	$(PIP) install -c constraints.txt -e '.[$(@F)]' --config-settings editable_mode=strict
	touch $@

.venv:
	$(PYTHON) -m venv .venv
