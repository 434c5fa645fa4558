# Each target installs what it lacks and builds first. Everything is written under build/.

BUILD := build
JOBS ?= $(shell nproc)
HOTSTART_WERROR ?= OFF

COMMAND := $(abspath $(BUILD)/bin/hotstart)
VENV := $(BUILD)/venv
THREADED := base hal runtime api
CXX_FILES = $(shell find include src tests bench examples -name '*.cc' -o -name '*.h')
comma := ,

# $(call configure,folder,sanitizers)
configure = cmake -S . -B $(1) -G Ninja --log-level=WARNING -DCMAKE_C_COMPILER=clang-19 \
	-DCMAKE_CXX_COMPILER=clang++-19 -DHOTSTART_WERROR=$(HOTSTART_WERROR) -DHOTSTART_SANITIZE=$(2)
ctest = ctest --test-dir $(1) -j$(JOBS) --output-on-failure --no-tests=error

.PHONY: build demo test bench sanitize lint configure deps
.NOTPARALLEL:

build: configure
	cmake --build $(BUILD) -j$(JOBS) --target hotstart

demo: build
	examples/demo.sh $(COMMAND)

test: configure $(VENV)/installed
	cmake --build $(BUILD) -j$(JOBS)
	$(call ctest,$(BUILD))
	HOTSTART_BIN=$(COMMAND) $(VENV)/bin/pytest tests/python

bench: build $(VENV)/installed
	HOTSTART_BIN=$(COMMAND) $(VENV)/bin/python bench/against_xla.py

sanitize: deps
	$(call configure,$(BUILD)/asan,address$(comma)undefined)
	cmake --build $(BUILD)/asan -j$(JOBS)
	$(call ctest,$(BUILD)/asan)
	$(call configure,$(BUILD)/tsan,thread)
	cmake --build $(BUILD)/tsan -j$(JOBS) --target $(THREADED:%=%_test)
	for folder in $(THREADED); do $(BUILD)/tsan/bin/$${folder}_test --gtest_brief=1 || exit 1; done

lint: configure $(VENV)/installed
	@echo clang-format-19 && clang-format-19 --dry-run --Werror $(CXX_FILES)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/python scripts/check_layers.py
	@echo clang-tidy-19 && ls -S $(filter %.cc,$(CXX_FILES)) | \
		xargs -n1 -P$(JOBS) clang-tidy-19 --quiet -p $(BUILD) --extra-arg=-fno-caret-diagnostics

configure: deps
	$(call configure,$(BUILD),)

deps:
	@scripts/install-deps

$(VENV)/installed: requirements-dev.txt | deps
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@
