BIN := .venv/bin
OPEN_WEBUI ?= .venv/open-webui
EVAL_PEER ?= .venv/eval-peer
PACKAGE_TESTS := test-core test-api test-vmpool test-worker test-cli
# A file to a process, in the order that tests/conftest.py gives.
BY_FILE := --dist loadgroup --no-loadscope-reorder
# Tests start hundreds of processes, and each would compile every library anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-slow test-open-webui test-ubuntu-template $(PACKAGE_TESTS) chaos lint eval eval-peer bench bench-vms pins chart docs tools setup setup-dev setup-lint setup-all

# ARGS are passed on, as in: make demo ARGS="--model-url http://127.0.0.1:11434/v1 --model qwen3"
demo: setup
	@$(BIN)/guestyard demo $(ARGS)

# More processes than cores, because tests spend about half of their time waiting.
test: setup-dev
	$(BIN)/pytest -q -n 5 --dist worksteal -m "not slow" $(ARGS)

test-all: test test-slow

test-slow: setup-all
	$(BIN)/pytest -q -n 3 $(BY_FILE) -m slow $(ARGS)

# One package's tests, quick and slow. For the quick ones alone: make test-api ARGS='-m "not slow"'
$(PACKAGE_TESTS): test-%: setup-dev
	$(BIN)/pytest -q -n 3 $(BY_FILE) tests/$* $(ARGS)

# Not in CI: Open WebUI is a large install, in an environment of its own.
test-open-webui: setup-dev $(OPEN_WEBUI)/bin/open-webui
	OPEN_WEBUI=$(OPEN_WEBUI) $(BIN)/pytest -q tests/ops/open_webui/in_a_browser.py $(ARGS)

# Not in CI: it boots an emulated VM five times. It needs root, and dnsmasq, socat, genisoimage and dpkg-dev.
test-ubuntu-template: setup-dev
	$(BIN)/python -c 'from tests.ops.proxmox.real_guest.cloud_image import cloud_image; cloud_image()'
	unshare --net $(BIN)/pytest -q tests/ops/proxmox/real_guest/by_hand.py $(ARGS)

# PyTorch goes first and through pip, whose settings may name a CPU build.
$(OPEN_WEBUI)/bin/open-webui: | setup-dev
	$(BIN)/python -m venv $(OPEN_WEBUI)
	$(OPEN_WEBUI)/bin/pip install --quiet torch==2.13.0
	$(BIN)/uv pip install --quiet --python $(OPEN_WEBUI)/bin/python open-webui==0.12.4

# ARGS=--help lists the options.
chaos: setup-all
	$(BIN)/python -m tests.chaos $(ARGS)

# Runs the command $(2) if the linter $(1) is there. A missing one is skipped, unless CI is set.
if_installed = if command -v $(1) >/dev/null; then echo $(2); $(2); else echo "lint: $(1) is missing" >&2; [ -z "$$CI" ]; fi

lint: setup-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(call if_installed,luacheck,$(BIN)/python -m ops.lint_lua)
	@$(call if_installed,$(BIN)/biome,$(BIN)/biome lint --error-on-warnings)

# As in: make eval ARGS="--model-url http://127.0.0.1:11434/v1 --model qwen3"
eval: setup
	@$(BIN)/python -m ops.eval $(ARGS)

# The same tasks and ARGS for mini-swe-agent, which gets an environment of its own.
eval-peer: setup $(EVAL_PEER)/bin/mini
	@$(BIN)/python -m ops.eval --peer $(EVAL_PEER)/bin/python $(ARGS)

$(EVAL_PEER)/bin/mini: ops/eval/peer.txt | setup
	$(BIN)/python -m venv $(EVAL_PEER)
	$(EVAL_PEER)/bin/pip install --quiet --requirement $<
	touch $@

# ARGS names the measures to run, as in: make bench ARGS="pickup steps". ARGS=--help lists them.
bench: setup-all
	$(BIN)/python -m ops.bench $(ARGS)

bench-vms: setup-all
	$(BIN)/python -m ops.bench vms

# Writes constraints.txt anew. ARGS=--upgrade moves to the newest versions.
pins: setup-dev
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml $(ARGS)

# Brings the chart's schema up to date with the settings.
chart: setup-dev
	$(BIN)/python -m ops.chart_schema

# Writes the reference pages for settings and commands from the code.
docs: setup-dev
	$(BIN)/python -m ops.reference

# Brings the tools that /mcp/guest offers up to date with the agent's.
tools: setup-dev
	$(BIN)/python -m ops.tool_definitions

setup:
	@sh ops/setup.sh run

setup-dev:
	@sh ops/setup.sh dev

setup-lint:
	@sh ops/setup.sh lint

setup-all:
	@sh ops/setup.sh all
