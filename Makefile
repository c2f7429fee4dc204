PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install $(PIP_ARGS) --constraint constraints.txt --editable
# Their own requirements cannot be met: an old Gymnasium, and from Python 3.13 on, labmaze.
WITHOUT_DEPS := $(BIN)/pip install $(PIP_ARGS) --no-deps neurogym==2.3.1 'dm_control>=1.0.30'
PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder

# Or every process that a test starts would compile rlboard's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run install tools kernels test test-all lint

# For example: make run ARGS="--demo --port 8080"
run: install
	exec $(BIN)/rlboard serve $(ARGS)

install: .venv/.installed

# What test and lint install, with one run of pip.
tools: | $(BIN)/pip
	$(INSTALL) '.[test,lint]'
	$(WITHOUT_DEPS)
	touch .venv/.installed .venv/.installed-test .venv/.installed-lint

# Compiled before the tests, or each of pytest's processes would do that.
kernels: .venv/.installed-test
	$(BIN)/python -m rlboard.trainer.kernels.everything

test: kernels
	$(PYTEST) -m 'not slow' $(ARGS)

test-all: kernels
	$(PYTEST) $(ARGS)

lint: .venv/.installed-test .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint Dockerfile

$(BIN)/pip:
	$(PYTHON) -m venv --upgrade-deps .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[$*]'
	$(if $(filter test,$*),$(WITHOUT_DEPS))
	touch $@ .venv/.installed
