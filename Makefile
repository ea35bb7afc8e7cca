BIN := .venv/bin
PYTEST := $(BIN)/pytest --dist loadfile

.PHONY: run install test test-quick test-thorough lint perf perf-analyzer perf-gpu

# Start a server, stream a clip through it and keep serving. TRITONE_* variables set its flags.
run: install
	@$(BIN)/python scripts/demo.py

install: .venv/installed

test: .venv/installed-dev
	$(PYTEST) --numprocesses 2 -m "not thorough"

# The rest: more models, faults and recorded speech through real servers. Many of them wait for
# audio in real time, so there is one more process than a small machine has cores.
test-thorough: .venv/installed-dev
	$(PYTEST) --numprocesses 3 -m thorough

# The tests that start no server and load no trained model.
test-quick: .venv/installed-dev
	$(PYTEST) --numprocesses 2 --ignore tests/e2e -m "not models and not thorough"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# These need recorded speech: set TRITONE_TEST_SPEECH (see docs/development.md).
perf: .venv/installed-dev
	$(BIN)/python -m perf.compare

perf-analyzer: .venv/installed-dev
	$(BIN)/python -m perf.latency.analyzer

# Without a GPU, ARGS=--rehearse takes the same steps on the CPU with tiny models.
perf-gpu: .venv/installed-dev
	$(BIN)/python -m perf.gpu $(ARGS)

$(BIN)/python:
	@sh scripts/make_venv.sh

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	@# Where Python may not write bytecode itself, every server of the tests would compile all this.
	@$(BIN)/python -m compileall -q tritone common gateway client
	@touch $@ .venv/installed
