PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet
# Packages that cannot share the environment live in folders of their own inside it.
LENS_3 := .venv/transformer-lens-3
PEERS := .venv/peers

.PHONY: demo test test-slow lint bench images

demo: .venv/.installed
	$(BIN)/interp demo

# The models are tiny, so two processes of one thread beat one of two.
test: .venv/.installed-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist loadfile

test-slow: .venv/.installed-test $(LENS_3) $(PEERS)
	$(BIN)/pytest -q -m slow
	PYTHONPATH=$(LENS_3) $(BIN)/pytest -q tests/model/test_hooked_transformer.py

lint: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The few figures that the docs show.
images: .venv/.installed-test
	$(BIN)/interp figures --image png
	for image in docs/images/*.png; do cp figures/$${image##*/} $$image; done

# For example: make bench B=search ARGS="--items 200"
B ?= search
bench: .venv/.installed $(PEERS)
	PYTHONPATH=$(PEERS) $(BIN)/python -m benchmarks.$(B) $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --constraint constraints.txt --editable .
	touch $@

.venv/.installed-test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --constraint constraints.txt --editable '.[test]'
	touch $@ .venv/.installed

$(LENS_3): Makefile | $(BIN)/python
	$(INSTALL) --no-deps --upgrade --target $@ transformer-lens==3.9.0 better-abc==0.0.3
	touch $@

# Without their dependencies, since two of them would replace transformers and numpy.
$(PEERS): benchmarks/peers.txt | $(BIN)/python
	$(INSTALL) --no-deps --upgrade --target $@ --requirement $<
	touch $@
