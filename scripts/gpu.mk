# `make gpu PYTHON=python3`: everything that needs CUDA, in an environment that already exists.
# Each step leaves a stamp when it is done, so a stopped run goes on where it was.

STAMPS := runs/gpu
ON_GPU := PYTHONPATH=$(CURDIR)$(addprefix :,$(PYTHONPATH)) timeout 530 $(PYTHON)
SOURCES := $(shell find cl_lib -name '*.py')
CHAPTERS := $(notdir $(basename $(shell grep -l 'networks\.train' book/*.md)))
CHAPTER_STAMPS := $(CHAPTERS:%=$(STAMPS)/chapter-%)

.PHONY: gpu gpu-present gpu-tests gpu-benchmark gpu-chapters gpu-sweeps
.NOTPARALLEL:

gpu: gpu-tests gpu-chapters gpu-sweeps gpu-benchmark ## With CUDA: tests, chapters, paper sweeps, benchmark

gpu-present:
	@$(PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch finds no CUDA device")'
	@mkdir -p $(STAMPS)

gpu-tests: $(STAMPS)/tests
gpu-chapters: $(CHAPTER_STAMPS)
gpu-benchmark: $(STAMPS)/benchmark

$(STAMPS)/tests: $(SOURCES) tests/networks/test_gpu.py | gpu-present
	$(ON_GPU) -m pytest -o addopts=--import-mode=importlib tests/networks/test_gpu.py
	touch $@

$(STAMPS)/chapter-%: book/%.md $(SOURCES) | gpu-present
	$(ON_GPU) scripts/run_chapter.py $<
	touch $@

$(STAMPS)/benchmark: $(SOURCES) benchmarks/networks.py | gpu-present
	$(ON_GPU) benchmarks/networks.py cuda
	touch $@

# The sweeps save their own pieces. Status 75 says that time ran out with some left.
gpu-sweeps: | gpu-present
	until $(ON_GPU) scripts/store_results.py --profile paper --device cuda --minutes 5; \
		do test $$? = 75 || exit 1; done
