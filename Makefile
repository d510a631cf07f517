# Needs Python 3.11 or later, make and a C compiler. Everything else goes into .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
BUILT_FROM := pyproject.toml hatch_build.py $(shell find selpred -name '*.[ch]')

.PHONY: demo install test simulations aarch64 levels lint format docs site benchmark clean

demo: install
	$(BIN)/selpred demo
	@printf '\nTo have selpred on your path: . $(BIN)/activate\n'

install: $(VENV)/installed

test: $(VENV)/installed-test
	$(BIN)/python -m pytest -n auto -m 'not simulation' $(ARGS)

simulations: $(VENV)/installed-test
	$(BIN)/python -m pytest -n auto -m simulation $(ARGS)

aarch64: $(VENV)/installed-test
	SELPRED_TEST_AARCH64=1 $(BIN)/python -m pytest tests/stats/aarch64

levels: install
	$(BIN)/python -m benchmarks.levels $(ARGS)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

format: $(VENV)/installed-lint
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

docs: install
	$(BIN)/python docs/generate.py

site: $(VENV)/installed-site
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict
	@echo 'To read it: $(BIN)/python -m http.server --bind 127.0.0.1 --directory build/site'

benchmark: $(VENV)/installed-benchmark
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) build dist selpred-demo.duckdb* selpred-demo.html

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "selpred needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV) || { rm -rf $(VENV); exit 1; }

$(VENV)/installed: $(BUILT_FROM) | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(VENV)/installed-%: $(BUILT_FROM) | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	@touch $@ $(VENV)/installed
