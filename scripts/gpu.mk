# `make gpu PYTHON=python3`: everything that needs CUDA, in an environment that already exists.
# The most valuable steps come first. It may be killed at any moment, and goes on where it was.

GPU_DEVICE ?= cuda
ON_GPU := PYTHONPATH="$(CURDIR)$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON)
GPU_PYTEST := $(ON_GPU) -m pytest -o addopts=--import-mode=importlib -m gpu
GPU_SWEEPS := $(ON_GPU) scripts/store_results.py --profile paper --device $(GPU_DEVICE) --missing
GPU_CHAPTERS := $(notdir $(basename $(shell grep -l 'networks\.train' book/*.md)))
# Named by the code's content, because copying a checkout to another machine changes its dates.
GPU_DONE := runs/gpu/$(subst :,,$(GPU_DEVICE))-$(firstword $(shell \
	find cl_lib tests/networks benchmarks -name '*.py' | LC_ALL=C sort | xargs cat | cksum))
GPU_STEPS := gpu-tests gpu-figure-7 gpu-benchmark gpu-models gpu-sweeps gpu-chapters

# Keeps a step's output, and lets the sweeps after it run even if it fails.
logged = { $(1) || echo "FAILED: see $@"; } 2>&1 | tee $@.part && mv $@.part $@

.PHONY: gpu gpu-ready $(GPU_STEPS)
.NOTPARALLEL:

gpu: $(GPU_STEPS) ## With CUDA: tests, the paper-size sweeps from Fig. 7 on, benchmark, chapters
	@! grep -h '^FAILED: see' $(GPU_DONE)/*.log

gpu-ready:
	@$(ON_GPU) -m cl_lib data --offline
	@$(ON_GPU) -c 'import torch; torch.ones(1, device="$(GPU_DEVICE)").item()' || \
	 { echo "torch cannot use the device $(GPU_DEVICE)" >&2; exit 1; }
	@mkdir -p $(GPU_DONE)

gpu-tests: $(GPU_DONE)/tests
gpu-benchmark: $(GPU_DONE)/benchmark.log
gpu-models: $(GPU_DONE)/models.log
gpu-chapters: $(GPU_CHAPTERS:%=$(GPU_DONE)/chapter-%.log)

# No result is to be stored from a trainer that disagrees with the CPU's.
$(GPU_DONE)/tests: | gpu-ready
	$(GPU_PYTEST) tests/networks/test_gpu.py
	@touch $@

gpu-figure-7: $(GPU_DONE)/tests | gpu-ready
	$(GPU_SWEEPS) --figure 7

gpu-sweeps: $(GPU_DONE)/tests | gpu-ready
	$(GPU_SWEEPS)

$(GPU_DONE)/benchmark.log: | gpu-ready
	@$(call logged,$(ON_GPU) benchmarks/networks.py $(GPU_DEVICE))

$(GPU_DONE)/models.log: | gpu-ready
	@$(call logged,$(GPU_PYTEST) tests/networks/test_gpu_models.py)

$(GPU_DONE)/chapter-%.log: book/%.md | gpu-ready
	@$(call logged,echo $< && $(ON_GPU) scripts/run_chapter.py $<)
