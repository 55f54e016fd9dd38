# Each target installs what it lacks, then builds what it needs. `make help` lists them.

PYTHON ?= python3
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
PYTEST_ARGS ?=
FUZZ_SECONDS ?= 3
TRAIN_ARGS ?=
BUNDLE_ARGS ?=

BIN := $(CURDIR)/.venv/bin
# A package that is reused from outside the environment has no script in BIN.
RUN := $(BIN)/python -m
ENVIRONMENT := .venv/ready
MEGATRON := .venv/megatron/0.21.0
OLDER_MEGATRONS := $(addprefix .venv/megatron/,0.16.1 0.17.1 0.18.2 0.19.2 0.20.1)
SLOW_JUDGES := $(OLDER_MEGATRONS) .venv/judges/torchtitan-0.3 .venv/judges/deepspeed
JUDGES := $(MEGATRON) .venv/judges/torchtitan-0.4 \
  $(if $(filter --run-all,$(PYTEST_ARGS)),$(SLOW_JUDGES))
TWO_DEVICES := --device h100-sxm --nodes 1 --devices-per-node 2 --seq-length 64 \
  --global-batch-size 8 --top 1
FORMATTED = $(shell find src cli python web tests benchmarks examples \
  -name '*.cpp' -o -name '*.h' -o -name '*.js')

BUILD_PACKAGES := g++ cmake ninja-build nlohmann-json3-dev libfmt-dev libutfcpp-dev libxxhash-dev \
  libyaml-cpp-dev
PYTHON_PACKAGES := python3-dev python3-venv
TEST_PACKAGES := libgtest-dev librapidcheck-dev libbenchmark-dev
CLANG_PACKAGES := clang clang-format clang-tidy libclang-rt-dev libomp-dev

CONFIGURE = cmake -S . --log-level=WARNING $(if $(shell command -v ninja),-G Ninja)
WITH_PYTHON := -DMESHWRIGHT_PYTHON=ON -DPython_EXECUTABLE=$(BIN)/python
BUILD := cmake --build
WITH_EMSCRIPTEN := scripts/with-emscripten $(CURDIR)/build-web/emscripten
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

.PHONY: demo command library modules test train megatron lint format sanitized sanitize fuzz benchmarks \
  web test-web bundle docs test-install help clean build-packages test-packages clang-packages

demo: command ## Plan DeepSeek-V3 on 2,048 H800s. Needs no Python.
	build/meshwright plan deepseek-v3 --device h800 --nodes 256 \
	  --seq-length 4096 --global-batch-size 15360

command: build-packages ## Build build/meshwright.
	$(CONFIGURE) -B build
	$(BUILD) build --target meshwright_cli

library: build-packages ## Build all that `cmake --install build` installs.
	$(CONFIGURE) -B build
	$(BUILD) build --target meshwright_cli meshwright_running

modules: build-packages $(ENVIRONMENT) ## Build the Python modules into python/meshwright.
	$(CONFIGURE) -B build $(WITH_PYTHON)
	$(BUILD) build --target meshwright_cli _planning_stub _running_stub

test: test-packages $(ENVIRONMENT) $(JUDGES) ## Run every test. PYTEST_ARGS=--run-all adds the slow ones.
	@scripts/install-packages chromium curl
	$(CONFIGURE) -B build $(WITH_PYTHON) -DMESHWRIGHT_TESTS=ON
	$(BUILD) build
	ctest --test-dir build --output-on-failure --parallel $(JOBS)
	$(RUN) pytest -q $(PYTEST_ARGS)

train: modules ## Train a small model from a plan on two ranks. Run it again to resume.
	build/meshwright plan examples/config.json --device h100-sxm --nodes 1 --devices-per-node 2 \
	  --seq-length 128 --global-batch-size 8 --framework pytorch --dp 2 \
	  --optimizer muon --swap-optimizer --hook fp16 --top 1 --output build/train-plan.json
	CUDA_VISIBLE_DEVICES= PYTHONPATH=python $(RUN) torch.distributed.run --nproc-per-node 2 \
	  --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 examples/train.py \
	  --plan build/train-plan.json --config examples/config.json --text docs/*.md \
	  --checkpoint build/train $(TRAIN_ARGS)

megatron: command $(MEGATRON) ## Plan a tiny dense model and a tiny MoE, and train both in Megatron.
	build/meshwright plan examples/config.json $(TWO_DEVICES) --tp 2 --output build/dense-plan.json
	build/meshwright plan examples/moe-config.json $(TWO_DEVICES) --ep 2 --output build/moe-plan.json
	PYTHONPATH=examples $(RUN) megatron_on_cpu --text README.md build/dense-plan.json build/moe-plan.json

web: build-packages build-web/yaml-cpp ## Build the planner for a browser, into build-web/site.
	$(WITH_EMSCRIPTEN) emcmake $(CONFIGURE) -B build-web \
	  -DMESHWRIGHT_YAML_SOURCE=$(CURDIR)/build-web/yaml-cpp
	$(WITH_EMSCRIPTEN) $(BUILD) build-web
	@echo "Open $(CURDIR)/build-web/site/index.html"

test-web: web command $(ENVIRONMENT) ## Test the page in headless Chromium, against the command.
	@scripts/install-packages chromium
	$(RUN) pytest -q tests/web $(PYTEST_ARGS)

lint: clang-packages modules ## Run clang-format, ruff, mypy and clang-tidy.
	@clang-format --dry-run -Werror $(FORMATTED)
	$(RUN) ruff format --check
	$(RUN) ruff check
	$(RUN) mypy
	$(CONFIGURE) -B build-lint -DCMAKE_CXX_COMPILER=clang++ $(WITH_PYTHON) -DMESHWRIGHT_TESTS=ON \
	  -DMESHWRIGHT_BENCHMARKS=ON -DMESHWRIGHT_FUZZ=ON
	scripts/clang-tidy-all build-lint $(JOBS)

format: clang-packages $(ENVIRONMENT) ## Format all code in place.
	@clang-format -i $(FORMATTED)
	$(RUN) ruff format

docs: modules $(MEGATRON) ## Regenerate docs/reference, and the output that the manual shows.
	$(RUN) scripts.reference
	$(BIN)/python tests/python/tutorial.py $$(grep -rl '^[$$] meshwright ' README.md docs)

sanitized: clang-packages
	$(CONFIGURE) -B build-sanitize -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_BUILD_TYPE=Debug \
	  -DCMAKE_CXX_FLAGS_DEBUG="-O1 -gline-tables-only" -DMESHWRIGHT_SANITIZE=ON \
	  -DMESHWRIGHT_TESTS=ON -DMESHWRIGHT_FUZZ=ON
	$(BUILD) build-sanitize

sanitize: sanitized ## Run the C++ tests under ASan and UBSan.
	ctest --test-dir build-sanitize --output-on-failure --parallel $(JOBS)

fuzz: sanitized ## Fuzz each parser from a fixed seed, for FUZZ_SECONDS each.
	scripts/fuzz-all build-sanitize $(FUZZ_SECONDS) $(JOBS)

benchmarks: test-packages modules ## Build the C++ benchmarks into build/benchmarks.
	$(CONFIGURE) -B build -DMESHWRIGHT_BENCHMARKS=ON
	$(BUILD) build

bundle: build-packages ## Pack all that a GPU machine without a network needs, into build/.
	@scripts/install-packages git python3-pip
	$(PYTHON) scripts/make-bundle $(BUNDLE_ARGS)

test-install: modules ## Try the wheel and the CMake package outside the checkout.
	$(RUN) pytest -q --run-all tests/install -k "wheel or cmake"

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

clean:
	rm -rf build build-* python/meshwright/_planning.* python/meshwright/_running.*

build-packages:
	@scripts/install-packages $(BUILD_PACKAGES)

test-packages:
	@scripts/install-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)

clang-packages: test-packages
	@scripts/install-packages $(CLANG_PACKAGES)

$(ENVIRONMENT): requirements-dev.txt
	@scripts/install-packages $(PYTHON_PACKAGES)
	scripts/make-environment $(PYTHON) .venv
	@touch $@

# It must be compiled for WebAssembly. Where apt cannot give its source, CMake downloads a release.
build-web/yaml-cpp:
	@mkdir -p build-web
	@! command -v apt-get >/dev/null || scripts/fetch-debian-source yaml-cpp $@ || true

.venv/megatron/%: scripts/install-megatron | $(ENVIRONMENT)
	scripts/install-megatron $(BIN)/python $@

.venv/judges/%: scripts/install-judge scripts/judges/%.txt | $(ENVIRONMENT)
	scripts/install-judge $(BIN)/python $@
