PYTHON ?= python3
BIN := .venv/bin
# An install copies these, even an editable one.
EXAMPLES := $(wildcard examples/*)
# Without cached bytecode, each of Marina's many processes would compile it all again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench chaos lock reference

demo: .venv/.has-marina
	$(BIN)/marina up --demo

test: .venv/.has-dev
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.has-dev .venv/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

chaos: .venv/.has-dev
	$(BIN)/python -m tests.chaos $(ARGS)

reference: .venv/.has-dev
	$(BIN)/python -m tests.docs.reference

# The image's lock files. They keep their versions where they can, unless ARGS=--upgrade.
LOCK = $(BIN)/python -m uv pip compile --quiet --system-certs --python-version 3.11 \
	--python-platform x86_64-manylinux_2_36 --only-binary :all: --generate-hashes \
	--no-header --no-annotate $(ARGS)

lock: .venv/.has-dev
	$(LOCK) pyproject.toml --output-file deploy/requirements.txt
	echo hatchling | $(LOCK) - --output-file deploy/build-requirements.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and "Marina needs Python 3.11 to 3.14. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.has-marina: pyproject.toml $(EXAMPLES) | $(BIN)/python
	@echo "Installing Marina in .venv, which can take a minute or two."
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.has-%: pyproject.toml $(EXAMPLES) | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@ .venv/.has-marina
