PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
DEMO_CLIP := .demo/coffee.mp4
BREAKFAST ?= build/breakfast
KGAA_DATA ?= ../shared/data

# The path reaches the shell through the environment, so that every character in it stays text.
unexport VIDEO
export CLIP := $(or $(value VIDEO),$(DEMO_CLIP))

.PHONY: demo test lint starter
.DELETE_ON_ERROR:

demo: $(READY) $(if $(value VIDEO),,$(DEMO_CLIP))
	$(BIN)/kgaa extract-features -- "$$CLIP"
	$(BIN)/kgaa detect-objects -- "$$CLIP"
	$(BIN)/kgaa anticipate --beta 0.5 --plot .demo/forecast.png --report .demo/report.html -- "$$CLIP"
	@echo "See why in .demo/forecast.png and .demo/report.html"

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Rebuilds weights/starter. BREAKFAST is the data set in the MS-TCN layout.
starter: $(READY) | $(BREAKFAST)
	$(BIN)/kgaa train "$(BREAKFAST)" --out weights/starter --force \
		--input sightings --fps 15 --split 1 --epochs 28 --seed 0 --device cpu \
		--about "The starter model knows ten breakfast dishes and learnt them from simulated sightings. Its accuracy on raw video is not measured. Train your own model for real work."

build/breakfast:
	mkdir -p build
	tar -xf "$(KGAA_DATA)/breakfast.tar.xz" -C build

$(DEMO_CLIP): demo/make_clip.py | $(READY)
	$(BIN)/python demo/make_clip.py $@

$(READY): pyproject.toml
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'kgaa needs Python 3.11 or newer: make PYTHON=python3.12')"
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@
