# A short front for CMake. BUILD is the build folder, and CMAKE_FLAGS are passed on.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
PYTEST_FLAGS ?=
MACHINE =
PYTEST_JOBS = -n $$(($(JOBS) < 4 ? 6 : 8))
VENV = build/venv
BUILD_TARGET = cmake --build $(BUILD) -j $(JOBS) --target
MAKEFLAGS += --no-print-directory
export GPUSET_BUILD = $(abspath $(BUILD))

.PHONY: all test-programs setup demo check test test-guest test-gpu bench stress fuzz lint format install dist clean

all:
	@command -v cmake >/dev/null || { echo "cmake is missing; run 'make setup'" >&2; exit 1; }
	@cmake -S . -B $(BUILD) -DCMAKE_INSTALL_PREFIX="$(patsubst ~/%,$(HOME)/%,$(PREFIX))" -DCMAKE_RULE_MESSAGES=OFF --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	@$(BUILD_TARGET) all

test-programs: all
	@$(BUILD_TARGET) test-programs

setup:
	@scripts/setup build

demo: setup
	@$(MAKE) all >/dev/null
	@scripts/demo $(BUILD)

# The quick tests. It installs nothing.
QUICK_TESTS = unit commands/test_run.py jobs/test_results.py sharing/test_nesting.py \
    machines/test_numbering.py
check: test-programs
	@test -x $(VENV)/bin/pytest || { echo "pytest is missing; run 'scripts/setup test'" >&2; exit 1; }
	$(VENV)/bin/python -m pytest $(PYTEST_JOBS) $(QUICK_TESTS:%=tests/%) -m 'not root' $(PYTEST_FLAGS)

test:
	@scripts/setup build test
	@$(MAKE) test-programs
	$(VENV)/bin/python -m pytest $(PYTEST_JOBS) tests $(addprefix --ignore tests/,gpu arm guest) $(PYTEST_FLAGS)

# Needs root and 'scripts/setup ci'. An emulated machine that shares a core spends most of its share
# on its timers, so each has one to itself.
test-guest: test-programs
	tests/guest/make-image build/guest
	$(VENV)/bin/python -m pytest -n $(JOBS) --maxschedchunk 1 tests/guest $(PYTEST_FLAGS)

# Needs an idle GPU, and pytest, PyTorch, JAX, CuPy, ipykernel and jupyter_client in python3.
test-gpu: all
	python3 -m pytest tests/gpu $(PYTEST_FLAGS)

bench:
	@scripts/setup build test bench
	@$(MAKE) test-programs
	$(VENV)/bin/python bench/run.py $(BENCH_FLAGS)

stress:
	@scripts/setup build test
	@$(MAKE) test-programs
	$(VENV)/bin/python tests/stress/run.py $(STRESS_FLAGS)

fuzz:
	scripts/fuzz

lint: test-programs
	scripts/lint $(BUILD)

format:
	git ls-files -co --exclude-standard '*.c' '*.h' '*.cu' | xargs clang-format -i

install: all
	cmake --install $(BUILD)

# MACHINE=aarch64 builds it for Arm on another machine.
dist:
	@scripts/setup build dist $(if $(MACHINE),cross)
	@JOBS=$(JOBS) scripts/dist $(MACHINE)

clean:
	rm -rf build build-* dist dist-*
