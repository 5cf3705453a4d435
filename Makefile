# SPDX-License-Identifier: MIT
# A thin front for Meson (userspace), Kbuild (the module) and the scripts in tools/.

# Kernels, Python environments and downloaded models are kept outside the checkout.
export ZDPU_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/zdpu
VENV := $(ZDPU_CACHE)/venv
INSTALL_PACKAGES := tools/dev/install-packages

.PHONY: all demo arm64 venv test test-unit test-sanitize test-tsan test-neon test-e2e bench lint clean
.PHONY: module module-install vm-build vm-test vm-shell lint-kernel

all: build/build.ninja
	@ninja -C build

# Warnings are errors on Debian 12, where the tests run. On a board, another compiler's must not be.
WERROR := $(shell grep -qsx VERSION_CODENAME=bookworm /etc/os-release && echo true || echo false)
build/build.ninja:
	@$(INSTALL_PACKAGES) build
	meson setup build -Dwerror=$(WERROR)

build-asan/build.ninja:
	@$(INSTALL_PACKAGES) build
	meson setup build-asan -Db_sanitize=address,undefined -Db_lundef=false \
		-Dc_args=-fno-sanitize-recover=all

build-tsan/build.ninja:
	@$(INSTALL_PACKAGES) build
	meson setup build-tsan -Db_sanitize=thread -Db_lundef=false

FUZZ_FLAGS := -O1 -gline-tables-only -fsanitize=fuzzer-no-link -fno-sanitize-recover=all
build-fuzz/build.ninja:
	@$(INSTALL_PACKAGES) build fuzz
	CC=clang meson setup build-fuzz -Dfuzzers=true -Dbuildtype=plain -Dwerror=false \
		-Db_sanitize=address,undefined -Db_lundef=false -Dc_args="$(FUZZ_FLAGS)"

build-arm64/build.ninja:
	@$(INSTALL_PACKAGES) build cross
	meson setup build-arm64 --cross-file "$$(tools/rig/sysroot)/paths.ini" \
		--cross-file tools/rig/aarch64.ini

arm64: build-arm64/build.ninja
	@ninja -C build-arm64

demo: all
	@$(INSTALL_PACKAGES) demo
	@examples/demo/run

# Leaves build-module/kernel/zdpu.ko. ARCH and CROSS_COMPILE are passed on.
KDIR ?= /lib/modules/$(shell uname -r)/build
module:
	@tools/rig/build-module $(KDIR) build-module

# Kbuild leaves depmod out where the headers come without System.map, as they usually do.
module-install: module
	@tools/rig/build-module $(KDIR) build-module modules_install DEPMOD=true
	PATH=$$PATH:/sbin depmod $(if $(INSTALL_MOD_PATH),-b $(INSTALL_MOD_PATH)) \
		$$(sed -n 's/.*UTS_RELEASE "\(.*\)"/\1/p' $(KDIR)/include/generated/utsrelease.h)

venv:
	@$(INSTALL_PACKAGES) test
	@tools/dev/make-venv $(VENV) tests/requirements.txt

# The environment comes first, as its packages decide which plug-ins are built.
test: venv test-unit test-abi test-sanitize test-tsan test-neon test-e2e test-python test-fuzz vm-test

test-unit: all
	meson test -C build --verbose

test-sanitize: build-asan/build.ninja
	meson test -C build-asan --print-errorlogs

# ThreadSanitizer cannot start under the wider address randomisation of recent kernels.
test-tsan: build-tsan/build.ninja
	ninja -C build-tsan tests/unit/test_scheduler
	$$(setarch -R true 2>/dev/null && echo setarch -R) build-tsan/tests/unit/test_scheduler

# The tests of code that has NEON kernels, under qemu-user.
NEON_TESTS := conformance emu frames kernels
test-neon: build-arm64/build.ninja
	ninja -C build-arm64 $(NEON_TESTS:%=tests/unit/test_%)
	meson test -C build-arm64 --no-rebuild --verbose $(NEON_TESTS)

# The plug-ins are built only where their headers are, so this gets those and looks again.
.PHONY: test-plugins-build
test-plugins-build: build/build.ninja venv
	meson setup --reconfigure build -Donnxruntime_headers="$$(tools/dev/onnxruntime-headers)" >/dev/null
	@ninja -C build

test-e2e: test-plugins-build
	$(VENV)/bin/pytest --numprocesses auto --dist worksteal tests/e2e

.PHONY: test-python test-wheel
test-python: all venv
	$(VENV)/bin/pytest tests/python

# Builds the package twice, and installs each in a new virtual environment.
test-wheel: venv
	@$(INSTALL_PACKAGES) build
	$(VENV)/bin/pytest --capture=no tests/wheel

# Compares the libraries' ABI and the uAPI with tests/abi/baseline.txt.
.PHONY: test-abi abi-baseline
test-abi: all venv
	$(VENV)/bin/pytest tests/abi

abi-baseline: all venv
	$(VENV)/bin/python tests/abi/abi.py build/userspace tests/abi/baseline.txt

# Leaves the packages in build-deb/.
.PHONY: deb test-packages venv-yocto lint-yocto
deb:
	@$(INSTALL_PACKAGES) build deb
	tools/dev/build-deb

# Not part of `make test`, because it bootstraps two systems and builds everything three times.
test-packages: venv deb venv-yocto
	@$(INSTALL_PACKAGES) cross rig demo packages
	$$([ $$(id -u) = 0 ] || echo sudo --preserve-env=ZDPU_CACHE,DEBIAN_MIRROR) \
		$(VENV)/bin/pytest --verbose -k "$(K)" tests/packages

venv-yocto:
	@$(INSTALL_PACKAGES) lint
	@tools/dev/make-venv $(VENV)-yocto tools/yocto/requirements.txt

lint-yocto: venv-yocto
	tools/yocto/lint $(VENV)-yocto

# See Documentation/fuzzing.md. TARGETS="NAME..." picks some of tests/fuzz/fuzz_NAME.c.
.PHONY: fuzz-build test-fuzz fuzz
fuzz-build: all venv build-fuzz/build.ninja
	@ninja -C build-fuzz fuzzers
	$(VENV)/bin/python tests/fuzz/seeds.py build-fuzz/fuzz/seeds

test-fuzz: fuzz-build
	$(VENV)/bin/python tests/fuzz/run.py build-fuzz $(TARGETS)
	tests/fuzz/run-sweep short

FUZZ_SECONDS ?= 600
fuzz: fuzz-build
	$(VENV)/bin/python tests/fuzz/run.py build-fuzz --seconds $(FUZZ_SECONDS) $(TARGETS)
	tests/fuzz/run-sweep long

# Not part of `make test`, because Keras and PyTorch are several gigabytes.
.PHONY: test-frameworks
test-frameworks: all
	@$(INSTALL_PACKAGES) test
	@tools/dev/make-venv $(VENV)-frameworks tests/frameworks/requirements.txt
	$(VENV)-frameworks/bin/pytest tests/frameworks

# The driver in an arm64 VM: see Documentation/rig.md. K="EXPRESSION" picks tests, as pytest -k.
vm-build: all build-arm64/build.ninja
	@$(INSTALL_PACKAGES) cross rig
	@ninja -C build tools/rig/zdpu-model tools/rig/bridge.so
	@ninja -C build-arm64 zdpu
	tools/rig/build-guest

vm-test: vm-build venv
	$(VENV)/bin/pytest --verbose --numprocesses 2 --dist loadgroup -k "$(K)" tests/vm

vm-shell: vm-build
	tools/rig/vm.py $(if $(LAYOUT),--layout $(LAYOUT)) $(if $(CORES),--cores $(CORES)) \
		$(SET:%=--set %) $(FILES)

# Other people's models and data, for the tests and benchmarks: see tests/models/README.md.
.PHONY: models
models: venv
	$(VENV)/bin/python tools/models/get.py $(or $(ZDPU_MODELS),../shared/models)

# BENCH="NAME..." picks some of tools/bench/bench_NAME.py.
bench: all venv
	@$(INSTALL_PACKAGES) cross fuzz
	$(VENV)/bin/python tools/bench/run.py $(BENCH)

lint: all venv
	@$(INSTALL_PACKAGES) lint
	tools/dev/lint
	$(MAKE) lint-yocto lint-kernel

lint-kernel:
	@$(INSTALL_PACKAGES) cross rig lint
	tools/rig/lint-kernel

clean:
	rm -rf build build-*/
