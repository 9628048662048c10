# Short ways into the CMake build. See docs/building.md.

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
CTEST_FLAGS ?=
BENCH ?= rows
SOAK_SECONDS ?= 900
SOAK_SEED ?= 1

GENERATOR = $(if $(wildcard $(BUILD)/CMakeCache.txt),,$(if $(shell command -v ninja),-G Ninja))
COMPILE = MAKEFLAGS=--no-print-directory cmake --build "$(BUILD)" --parallel $(JOBS) --target
CTEST = cd "$(BUILD)" && ctest --output-on-failure --no-tests=error $(CTEST_FLAGS)

.PHONY: all configure demo test test-packages test-networks test-gpu on-real-gpu soak interop bench check lint install docs clean

all: configure
	$(COMPILE) tern

configure:
	@tools/setup build
	cmake -S . -B "$(BUILD)" $(GENERATOR) $(CMAKE_FLAGS)

demo: all
	"$(BUILD)/bin/mpicc" -O2 examples/heat.c -o "$(BUILD)/heat" -lm
	"$(BUILD)/bin/mpiexec" -n 4 "$(BUILD)/heat"

# The packages come first, since configuring looks for the fabric libraries among them.
test-packages:
	@tools/setup build test

test: test-packages configure
	$(COMPILE) all
	$(CTEST)

interop: all
	@tools/setup test
	$(COMPILE) all
	$(CTEST) -C interop -L interop

test-networks: test-packages configure
	$(COMPILE) all
	tests/network/everywhere "$(BUILD)" $(CTEST_FLAGS)

# In a folder of its own, and without tools/setup: a machine with a GPU often has no network.
test-gpu:
	$(MAKE) BUILD="$(BUILD)-gpu" on-real-gpu

on-real-gpu:
	cmake -S . -B "$(BUILD)" $(GENERATOR) -DTERN_REAL_GPU=ON -DTERN_FORTRAN=OFF $(CMAKE_FLAGS)
	$(COMPILE) tern gpu_tests bench_gpu
	$(CTEST) -L gpu
	"$(BUILD)/bin/mpiexec" -n 2 "$(BUILD)/bench/gpu"

soak: configure
	$(COMPILE) tern soak_soak
	TERN_PRETEND_NODES=2 "$(BUILD)/bin/mpiexec" -n 5 "$(BUILD)/tests/soak/soak" $(SOAK_SECONDS) $(SOAK_SEED)

bench: all
	@tools/setup bench
	set -f; bench/compare $(BENCH) --tern "$(BUILD)"

check: test

lint: configure
	@tools/setup lint
	$(COMPILE) generate
	.ci/lint "$(BUILD)"

install: all
	cmake --install "$(BUILD)" --prefix "$(PREFIX)"

docs:
	python3 tools/document_settings.py > docs/settings.md

clean:
	rm -rf "$(BUILD)"
