# Every target sets up .venv first. Values reach the commands through the environment, so spaces are safe.
# h5py, kornia-rs and onnxruntime have no build for Python 3.15 yet.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed$(if $(TORCH_INDEX),-$(notdir $(TORCH_INDEX)))
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
EXPERIMENTS := exp1 exp2 exp3 table1 table2 cvf gaussian crvd frontier own

flag = $(if $($1),$2 "$$$1")
switch = $(if $(filter-out 0 no false,$($1)),$2)
not_empty = $(if $(and $(filter command line,$(origin $1)),$(if $($1),,empty)),$(error $1 is empty. Give a folder or leave it out))
FLAGS = $(call flag,DATA,--data) $(call flag,CLIPS,--clips) $(call flag,PROFILE,--profile) $(call flag,SEEDS,--seeds) \
	$(call flag,DEVICES,--devices) $(call flag,NODES,--nodes) $(call switch,WANDB,--wandb) $(call switch,TUNE,--tune)

.PHONY: help install starter perf gpu-check test test-slow test-gpu lint $(EXPERIMENTS)

help:
	@echo 'make exp1 | exp2 | exp3   the three experiments; table1 and table2 give whole tables'
	@echo 'make cvf                  CVF-SID on sRGB pictures'
	@echo 'make gaussian             Gaussian noise on sRGB video'
	@echo 'make crvd                 real raw video noise, on CRVD'
	@echo 'make frontier             newer self-supervision and a fast student, beside the paper'"'"'s methods'
	@echo 'make own DATA=FOLDER      the comparison on your own footage'
	@echo '    DATA=/datasets        downloaded data; without it, a generated sample'
	@echo '    CLIPS=FOLDER          any clean clips, in place of the downloads'
	@echo '    PROFILE=smoke|quick|paper  SEEDS=0,1,2  DEVICES=8  NODES=2  WANDB=1  TUNE=1'
	@echo '    ARGS="..."            more for `rawvid run`, such as --dry-run or --objective my_loss.py:MyLoss'
	@echo 'make perf                 speed beside a plain UDVD; ARGS=--help lists its options'
	@echo 'make gpu-check            is this GPU right and fast? Under 8 minutes; writes runs/gpu-check.json'
	@echo 'make install              TORCH_INDEX=URL takes PyTorch from there, for an older driver or GPU'
	@echo 'make test | test-slow | test-gpu | lint | starter'

install: $(READY)

$(READY): pyproject.toml .python-version
	$(PYTHON) -m venv $(VENV)
	@echo 'Installing into $(VENV); this takes a few minutes once.'
	$(if $(TORCH_INDEX),$(PIP_INSTALL) --force-reinstall --index-url "$$TORCH_INDEX" torch)
	$(PIP_INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/.installed

$(EXPERIMENTS): $(READY)
	@$(call not_empty,DATA)$(call not_empty,CLIPS)
	@exec $(BIN)/rawvid run $@ $(FLAGS) $(ARGS)

starter: $(READY)
	$(BIN)/python -m scripts.starter $(ARGS)

perf: $(READY)
	@exec $(BIN)/python -m perf $(ARGS)

gpu-check: $(READY)
	@exec $(BIN)/python -m perf.gpu_check $(ARGS)

test: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 -m 'not slow' $(ARGS)

test-slow: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 -m slow $(ARGS)

test-gpu: $(READY)
	$(BIN)/python -m pytest -m gpu $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
