PYTHON ?= python3
VENV ?= .venv
SOURCES ?= sources
SCIERC ?= scierc
BIN := $(VENV)/bin
# Python compiles the few modules that are imported, in far less time than pip compiles them all.
PIP := $(BIN)/python -m pip install --no-compile --quiet --disable-pip-version-check
TORCH := 2.13.0

.PHONY: demo test test-pretrained lint bench gpu

demo: $(VENV)/.installed
	$(BIN)/ovo train --data=demo --preset=small --output=runs/demo \
		--config.joint.epochs=4 --config.joint.batch_size=96
	$(BIN)/ovo evaluate --run=runs/demo --data=demo
	$(BIN)/ovo extract --run=runs/demo < data_pipelines/demo/raw.txt

test: $(VENV)/.installed-torch
	$(BIN)/pytest --numprocesses=2 --dist=loadfile $(ARGS)

# Compares six real encoders with PyTorch. They take 3 GB.
test-pretrained: $(VENV)/.installed-torch
	$(BIN)/python -m tests.real_encoders
	$(BIN)/pytest -m pretrained

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: $(VENV)/.installed-torch
	$(BIN)/python -m experiments.speed --sources=$(SOURCES) --data=$(SCIERC) $(ARGS)

gpu: $(VENV)/.installed-torch
	$(BIN)/python -m experiments.gpu --sources=$(SOURCES) $(ARGS)

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	touch $@

# uv is several times as fast as pip, but it does not read pip's index configuration.
$(VENV)/.installed-dev: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[dev]' \
		|| $(PIP) --editable '.[dev]'
	touch $@ $(VENV)/.installed

# A PyTorch that is already there stays. On Linux, PyPI's would bring gigabytes of CUDA.
$(VENV)/.installed-torch: $(VENV)/.installed-dev
	$(BIN)/python -c 'import torch' 2> /dev/null \
		|| $(PIP) torch==$(TORCH)+cpu 2> /dev/null \
		|| $(PIP) torch==$(TORCH) --index-url https://download.pytorch.org/whl/cpu
	touch $@
