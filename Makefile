PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH := torch==2.13.0
PROTOC = $(BIN)/python -m grpc_tools.protoc -Itrainer/unity/generated=proto proto/*.proto

.PHONY: demo test quick lint stubs

demo: $(VENV)/.installed
	$(BIN)/trainer serve --config selfplay.yaml --run-id demo --force
	$(BIN)/trainer eval demo bot --games 400
	$(BIN)/trainer watch demo
	$(BIN)/trainer report demo
	@echo
	@echo "Report:     results/demo/report.html"
	@echo "Animation:  results/demo/match.gif"
	@echo "Model:      results/demo/Soccer.onnx"
	@echo "To use a model of your own game in Unity, drag its .onnx into Assets, then onto Model in the agent's"
	@echo "Behavior Parameters, and set Behavior Type to Inference Only."

test: $(VENV)/.developing
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

quick: $(VENV)/.developing
	$(BIN)/pytest -m "not slow"

lint: $(VENV)/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	rm -rf build/stubs && mkdir -p build/stubs
	$(PROTOC) --python_out=build/stubs --pyi_out=build/stubs
	diff -r -x __init__.py -x __pycache__ build/stubs/trainer/unity/generated trainer/unity/generated

stubs: $(VENV)/.developing
	$(PROTOC) --python_out=. --pyi_out=.

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet $(TORCH)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable ".[all]" --group dev
	touch $@
