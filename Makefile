PYTHON ?= python3
BIN := .venv/bin
# Paths here are relative, since make splits one at a space. So a uv on the PATH goes by its name.
OWN_UV := $(if $(shell command -v uv),,$(BIN)/uv)
UV := $(or $(OWN_UV),uv)
# Without bytecode, each start would compile torch anew wherever Python may not cache it.
INSTALL := $(UV) pip install --python $(BIN)/python --constraints constraints.txt --compile-bytecode

# Homebrew keeps its Java off the PATH.
export PATH := $(addsuffix :,$(firstword $(wildcard /opt/homebrew/opt/openjdk/bin /usr/local/opt/openjdk/bin)))$(PATH)

.PHONY: install demo check test bench chaos lint server-programs constraints

install: .venv/installed

demo: .venv/installed
	$(BIN)/dubio demo

# The tests start hundreds of interpreters, and each would compile Dubio anew.
unexport PYTHONDONTWRITEBYTECODE
WORKERS ?= 3
PYTEST := $(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder

check: lint
	$(PYTEST) -m 'not server'

test: lint server-programs
	$(PYTEST)

# DATA is the folder of the data sets that docs/reference/benchmarks.md describes.
DATA ?= $(or $(REFERENCE_DATA),../shared/data)
bench: .venv/installed-dev server-programs build/quix/installed
	$(BIN)/python -m benchmarks.performance "$(DATA)" $(if $(PARTS),--parts $(PARTS))

# Where a private mount can be had, the disk under the ledger is a real one that fills. PostgreSQL cannot
# start there, for it refuses the one user that exists.
chaos: .venv/installed-dev server-programs
	if [ -z "$(findstring postgresql,$(CHAOS))" ] && unshare -rm true 2>/dev/null; then set -- --mount; run="unshare -rm"; fi; \
		$$run $(BIN)/python -m tests.chaos "$$@" $(CHAOS)

# Quix Streams pins another confluent-kafka, and so has an environment of its own.
build/quix/installed: | $(BIN)/python $(OWN_UV)
	$(UV) venv --quiet --allow-existing --python $(BIN)/python build/quix
	$(UV) pip install --quiet --python build/quix/bin/python quixstreams==3.28.1 $$(grep ^lightgbm== constraints.txt)
	@touch $@

# mypy names a package after its folder, so it reaches the checkout through a link called dubio.
lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	links=$$(mktemp -d) && trap 'rm -r "$$links"' EXIT && ln -s "$(CURDIR)" "$$links/dubio" && \
		MYPYPATH="$$links" $(BIN)/mypy --strict --package dubio --exclude '/dubio/(benchmarks|build|dist|tests)/'

server-programs:
	@sh .ci/install-server-programs

# Keeps the pins that still fit pyproject.toml. Delete constraints.txt first to renew them all.
constraints: | $(BIN)/python $(OWN_UV)
	$(UV) pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make constraints' --output-file constraints.txt

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python $(OWN_UV)
	@echo "Installing Dubio and its Python packages into .venv"
	$(INSTALL) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python $(OWN_UV)
	@echo "Installing Dubio, its Python packages and the development tools into .venv"
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/installed

$(BIN)/uv: | $(BIN)/python
	@echo "Installing uv into .venv"
	$(BIN)/python -m ensurepip >/dev/null
	$(BIN)/python -m pip install --quiet uv

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Dubio needs Python 3.11 or later. Name one: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv --without-pip .venv
