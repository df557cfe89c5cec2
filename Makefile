# Each target sets up .venv first. Needs only Python 3.11 or newer, and make.
PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin
INSTALLED := .venv/.installed
DEV_INSTALLED := .venv/.dev-installed
SERVERS := $(CURDIR)/.venv/servers
MUSE_CUBE := .venv/data/minicube.fits

.PHONY: bench demo test lint test-extras

demo: $(INSTALLED)
	$(BIN)/dhmd demo

test: $(DEV_INSTALLED)
	PATH="$(SERVERS)/bin:$$PATH" \
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 $(BIN)/pytest -n 2

bench: $(INSTALLED)
	$(BIN)/python benchmarks/run.py

lint: $(DEV_INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# What some tests need, and skip without: a MinIO server (by micromamba) and a real FITS cube.
test-extras: $(SERVERS)/bin/minio $(MUSE_CUBE)

$(SERVERS)/bin/minio: | $(BIN)/python
	micromamba create --yes --quiet --prefix $(SERVERS) --channel conda-forge minio-server

$(MUSE_CUBE): | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps \
		--only-binary :all: --python-version 3.11 --platform manylinux2014_x86_64 \
		--target $(@D)/wheel mpdaf==3.6
	mv $(@D)/wheel/mpdaf/data/sdetect/minicube.fits $@
	rm -r $(@D)/wheel

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(DEV_INSTALLED): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ $(INSTALLED)
