BIN := .venv/bin
# Tests start hundreds of processes, and each would compile every library anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-slow lint bench bench-jobs bench-vms pins setup setup-dev setup-all

# ARGS are passed on, as in: make demo ARGS="--model-url http://127.0.0.1:11434/v1 --model qwen3"
demo: setup
	@$(BIN)/guestyard demo $(ARGS)

test: setup-dev
	$(BIN)/pytest -q -n 3 -m "not slow" $(ARGS)

test-all: test test-slow

test-slow: setup-all
	$(BIN)/pytest -q -m slow $(ARGS)

lint: setup-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: bench-jobs bench-vms

bench-jobs: setup-dev
	$(BIN)/python -m ops.bench

bench-vms: setup-all
	$(BIN)/python -m ops.bench_vms

# Writes constraints.txt anew. ARGS=--upgrade moves to the newest versions.
pins: setup-dev
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml $(ARGS)

setup:
	@sh ops/setup.sh run

setup-dev:
	@sh ops/setup.sh dev

setup-all:
	@sh ops/setup.sh all
