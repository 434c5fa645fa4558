# Each target installs what it lacks and builds first. Everything is written under build/, build-wheel/ and dist/.

BUILD := build
JOBS ?= $(shell nproc)
HOTSTART_WERROR ?= OFF
FUZZ_SECONDS ?= 600
READERS ?= $(patsubst tests/readers/%_fuzzer.cc,%,$(wildcard tests/readers/*_fuzzer.cc))

COMMAND := $(abspath $(BUILD)/bin/hotstart)
VENV := $(BUILD)/venv
NEWEST := $(BUILD)/venv-newest
APPS := $(BUILD)/venv-apps
RESULTS := $(BUILD)/venv-results
PACKAGER := $(BUILD)/venv-wheel
PREFIX ?= /usr/local
# Where pyproject.toml has pip build.
WHEEL := build-wheel
# Older releases of Vortex, which write files for the tests.
OLD_VORTEX := $(BUILD)/vortex-0.36.0/installed $(BUILD)/vortex-0.58.0/installed
FUZZ := $(BUILD)/fuzz
THREADED := base hal runtime api collective
CXX_FILES = $(shell find include src tests bench examples -name '*.cc' -o -name '*.h')
# Of the stand-in, what this machine's headers let the build compile.
TIDY_FILES = $(filter-out tests/standin/%,$(filter %.cc,$(CXX_FILES))) $$(sed -nE \
	's@.*"file": "(.*/(tests/standin|standin_device.dir)/[^"]*)".*@\1@p' $(BUILD)/compile_commands.json)
JAX_DOOR_TESTS = $(wildcard tests/python/test_package*.py tests/python/test_pjrt*.py tests/python/test_cpu_rules.py \
	tests/python/test_columns.py)
PIP_FLAGS := --quiet --disable-pip-version-check
PYTEST_FLAGS := --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder
TESTING := $(filter-out build demo install wheel,$(MAKECMDGOALS))
comma := ,

# Compiled GPU code stays out of the user's home.
export HOTSTART_CACHE_DIR := $(abspath $(BUILD)/cache/hotstart)
export POCL_CACHE_DIR := $(abspath $(BUILD)/cache/pocl)

# $(call configure,folder,sanitizers)
configure = cmake -S . -B $(1) -G Ninja --log-level=WARNING -DCMAKE_C_COMPILER=clang-19 \
	-DCMAKE_CXX_COMPILER=clang++-19 -DHOTSTART_WERROR=$(HOTSTART_WERROR) -DHOTSTART_SANITIZE=$(2)
ctest = ctest --test-dir $(1) -j$(JOBS) --output-on-failure --no-tests=error

.PHONY: build demo install wheel test test-newest soak conformance bench bench-apps bench-columns bench-collectives \
	bench-gpt2 gpu-bundle \
	gpu-compilers fuzz sanitize lint configure deps
.NOTPARALLEL:

build: configure
	cmake --build $(BUILD) -j$(JOBS) --target hotstart hotstart_shared

demo: build
	examples/demo.sh $(COMMAND)

install: build
	cmake --install $(BUILD) --prefix $(PREFIX)

# As `pip install .` builds it, and then with the system's libraries that it needs copied in.
wheel: $(PACKAGER)/installed
	rm -rf $(WHEEL)/plain dist/hotstart-*.whl
	HOTSTART_WERROR=$(HOTSTART_WERROR) CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(PACKAGER)/bin/pip wheel $(PIP_FLAGS) \
		--no-deps --wheel-dir $(WHEEL)/plain .
	PATH="$(abspath $(PACKAGER)/bin):$$PATH" auditwheel repair --wheel-dir dist $(WHEEL)/plain/*.whl
	rm -r $(WHEEL)/plain

test: $(VENV)/installed $(OLD_VORTEX) configure
	cmake --build $(BUILD) -j$(JOBS)
	$(call ctest,$(BUILD))
	HOTSTART_BIN=$(COMMAND) $(VENV)/bin/pytest $(PYTEST_FLAGS) tests/python

# The wheel beside the newest JAX, and the tests of the JAX door on what it installed.
test-newest: $(NEWEST)/installed wheel
	$(NEWEST)/bin/python -m pip install $(PIP_FLAGS) --no-deps --force-reinstall dist/hotstart-*.whl
	HOTSTART_BIN=$(abspath $(NEWEST)/bin/hotstart) HOTSTART_STANDIN_BUILD=$(abspath $(WHEEL)) \
		$(NEWEST)/bin/python -m pytest $(PYTEST_FLAGS) $(JAX_DOOR_TESTS)

soak: configure $(VENV)/installed
	cmake --build $(BUILD) -j$(JOBS) --target python_package
	PYTHONPATH=$(abspath $(BUILD)/python) JAX_PLATFORMS=hotstart $(VENV)/bin/python bench/soak.py

# STABLEHLO_TESTS is StableHLO's folder of tests, and JAX_TESTS a checkout of JAX at the version in requirements-dev.txt.
conformance: configure $(VENV)/installed
	$(if $(STABLEHLO_TESTS)$(JAX_TESTS),,$(error Name the tests: make conformance STABLEHLO_TESTS=FOLDER JAX_TESTS=FOLDER))
	cmake --build $(BUILD) -j$(JOBS) --target hotstart python_package
	status=0; export HOTSTART_BIN=$(COMMAND) PYTHONPATH=$(abspath $(BUILD)/python); \
	$(if $(STABLEHLO_TESTS),$(VENV)/bin/python scripts/conformance_stablehlo.py "$(STABLEHLO_TESTS)" || status=1;) \
	$(if $(JAX_TESTS),$(VENV)/bin/python scripts/conformance_jax.py "$(JAX_TESTS)" --jobs $(JOBS) || status=1;) \
	exit $$status

# Writes docs/results.md and its chart. BENCH_FLAGS='--only NAME' measures less.
bench: configure $(RESULTS)/installed $(NEWEST)/installed
	cmake --build $(BUILD) -j$(JOBS) --target python_package machine_bench
	PYTHONPATH=$(abspath $(BUILD)/python):bench $(RESULTS)/bin/python bench/results/measure_all.py $(BUILD) $(BENCH_FLAGS)

bench-columns: configure $(VENV)/installed
	cmake --build $(BUILD) -j$(JOBS) --target python_package
	PYTHONPATH=$(abspath $(BUILD)/python) $(VENV)/bin/python bench/columns.py --folder $(BUILD)/columns

# Fetches 350 MB from Hugging Face.
bench-gpt2: configure $(VENV)/installed
	cmake --build $(BUILD) -j$(JOBS) --target python_package example_gpt2
	PYTHONPATH=$(abspath $(BUILD)/python):examples/gpt2 $(VENV)/bin/python bench/gpt2_speed.py $(BUILD)/gpt2 \
		--example $(BUILD)/bin/example_gpt2

# Needs Open MPI.
bench-collectives: configure $(VENV)/installed
	cmake --build $(BUILD) -j$(JOBS) --target hotstart python_package
	PYTHONPATH=$(abspath $(BUILD)/python) $(VENV)/bin/python bench/collectives.py --command $(COMMAND)

# Scripts on third-party libraries, which have an environment of their own.
bench-apps: configure $(APPS)/installed
	cmake --build $(BUILD) -j$(JOBS) --target python_package
	PYTHONPATH=$(abspath $(BUILD)/python) $(APPS)/bin/python bench/apps/run.py

# Needs nvcc and hipcc, but no GPU.
gpu-compilers: build $(VENV)/installed
	PYTHONPATH=bench JAX_PLATFORMS=cpu $(VENV)/bin/python scripts/gpu/compilers.py $(BUILD) --jobs $(JOBS)

# What scripts/gpu-check takes to a machine with a GPU.
gpu-bundle: configure $(VENV)/installed
	cmake --build $(BUILD) -j$(JOBS) --target hotstart python_package hal_test fuzz_test
	PYTHONPATH=$(abspath $(BUILD)/python):bench JAX_PLATFORMS=hotstart $(VENV)/bin/python scripts/gpu/bundle.py $(BUILD)

# libFuzzer and sanitizers on each of READERS in turn. What it finds goes to $(FUZZ).
fuzz: configure $(VENV)/installed
	cmake --build $(BUILD) -j$(JOBS) --target $(READERS:%=%_fuzzer)
	set -e; for reader in $(READERS); do \
		PYTHONPATH=tests/python $(VENV)/bin/python tests/readers/write_seeds.py $$reader $(FUZZ)/$$reader; \
		$(BUILD)/bin/$${reader}_fuzzer $(FUZZ)/$$reader -artifact_prefix=$(FUZZ)/$$reader- \
			-max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=20; \
	done

sanitize: deps $(VENV)/installed
	$(call configure,$(BUILD)/asan,address$(comma)undefined)
	cmake --build $(BUILD)/asan -j$(JOBS)
	$(call ctest,$(BUILD)/asan)
	$(call configure,$(BUILD)/tsan,thread)
	cmake --build $(BUILD)/tsan -j$(JOBS) --target $(THREADED:%=%_test)
	for folder in $(THREADED); do $(BUILD)/tsan/bin/$${folder}_test --gtest_brief=1 || exit 1; done

lint: $(VENV)/installed configure
	@echo clang-format-19 && clang-format-19 --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/python scripts/check_layers.py
	@echo clang-tidy-22 && ls -S $(TIDY_FILES) | \
		xargs -n1 -P$(JOBS) clang-tidy-22 --quiet -p $(BUILD) --extra-arg=-fno-caret-diagnostics

configure: deps
	$(call configure,$(BUILD),)

deps:
	@scripts/install-deps $(if $(filter lint,$(MAKECMDGOALS)),lint,$(if $(TESTING),tests))

$(VENV)/installed: requirements-dev.txt | deps
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install $(PIP_FLAGS) -r $<
	touch $@

$(RESULTS)/installed: bench/results/requirements.txt | deps
	python3 -m venv $(RESULTS)
	$(RESULTS)/bin/pip install $(PIP_FLAGS) -r $<
	touch $@

$(PACKAGER)/installed: requirements-wheel.txt | deps
	python3 -m venv $(PACKAGER)
	$(PACKAGER)/bin/pip install $(PIP_FLAGS) -r $<
	touch $@

$(BUILD)/vortex-%/installed: | $(VENV)/installed
	$(VENV)/bin/pip install $(PIP_FLAGS) --no-deps --upgrade --target $(@D) vortex-data==$*
	touch $@

$(NEWEST)/installed: requirements-newest.txt | deps
	scripts/new-python-env $(NEWEST)
	$(NEWEST)/bin/python -m pip install $(PIP_FLAGS) -r $<
	touch $@

$(APPS)/installed: bench/apps/requirements.txt | deps
	scripts/new-python-env $(APPS)
	$(APPS)/bin/python -m pip install $(PIP_FLAGS) -r $<
	touch $@
