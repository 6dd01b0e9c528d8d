BIN := .venv/bin
PYTHON ?= python3
INSTALL := $(BIN)/pip install --quiet --constraint requirements.lock --editable
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=BOXWRIGHT_HOME,BOXWRIGHT_CACHE,CLOUD_HYPERVISOR)

# Runs a command on an emulated machine with KVM. It has no network, so it depends on `warm-cache`.
KVM_NODE = $(AS_ROOT) tools/kvm-node -t 14400 -o build $(KVM_OPTIONS) -- env TERM=dumb TMPDIR=/scratch $(CACHE_VARIABLE)
CACHE_VARIABLE = $(if $(BOXWRIGHT_CACHE),BOXWRIGHT_CACHE="$$BOXWRIGHT_CACHE")
WORKERS ?= 3
SEED ?= random
FAULTS ?= 500
ROUNDS ?= 2000
KVM_TESTS ?= tests/test_vm tests/test_e2e

.PHONY: setup system-packages demo test test-presets test-kvm test-power-cut lint format generate lock bench warm-cache
.PHONY: images kind test-e2e test-chart test-resilience test-faults

setup: .venv/installed-dev

system-packages:
	@tools/install-system-packages

$(BIN)/pip: | system-packages
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: set PYTHON.")'
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml requirements.lock | $(BIN)/pip system-packages
	$(INSTALL) '.[$*]'
	@touch $@

demo: setup
	$(AS_ROOT) $(BIN)/boxwright up
	@exports=$$($(BIN)/boxwright env) && eval "$$exports" && set -x && \
	kubectl apply -f examples/box.yaml && \
	kubectl wait -f examples/box.yaml --for=condition=ExecsFinished --timeout=10m && \
	kubectl get -f examples/box.yaml -o 'jsonpath={.status.execs[0].stdout}'

test: setup
	$(AS_ROOT) $(BIN)/pytest --numprocesses=$(WORKERS) --dist=loadgroup --ignore=tests/test_presets --ignore=tests/test_faults $(ARGS)

test-presets: setup
	$(AS_ROOT) $(BIN)/pytest --numprocesses=2 --dist=loadgroup --timeout=1800 tests/test_presets $(ARGS)

test-resilience: setup
	$(AS_ROOT) $(BIN)/pytest tests/test_faults $(ARGS)

test-faults: setup
	$(AS_ROOT) $(BIN)/pytest tests/test_faults/test_faults.py --timeout=0 --capture=no --exitfirst \
		--seed=$(SEED) --faults=$(FAULTS) --rounds=$(ROUNDS) $(ARGS)

test-kvm: warm-cache
	$(KVM_NODE) $(BIN)/pytest --timeout=3600 $(KVM_TESTS) $(ARGS)

test-e2e: setup
	$(AS_ROOT) $(BIN)/pytest tests/test_e2e --kubeconfig="$${KUBECONFIG:?must name a cluster that has Boxwright}" $(ARGS)

test-chart: KVM_OPTIONS = -d build/kubelet/disk
test-chart: setup
	$(AS_ROOT) $(BIN)/python -m tests.real_kubelet.prepare build/kubelet
	$(KVM_NODE) PATH="$(abspath $(BIN)):$$PATH" tests/real_kubelet/with-cluster build/kubelet \
		pytest --timeout=0 --capture=no --quiet tests/real_kubelet/scenario.py

kind: setup
	tools/install-on-kind
	KUBECONFIG=build/kind.kubeconfig $(MAKE) test-e2e

test-power-cut: warm-cache
	mkdir -p build && rm -f build/node.disk
	-$(subst -o build,-o build -d build/node.disk,$(KVM_NODE)) $(BIN)/python -m tests.power_cut before
	$(subst -o build,-o build -d build/node.disk,$(KVM_NODE)) $(BIN)/python -m tests.power_cut after
	rm -f build/node.disk

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	set -e; for program in guest/images/*/boxwright_*/; do \
		$(BIN)/mypy --config-file= --strict --ignore-missing-imports --cache-dir=.mypy_cache/presets $$program; done
	$(BIN)/lint-imports
	$(BIN)/python -m boxwright.crds.generate --check
	$(BIN)/python -m boxwright.sdk.generate --check

format: setup
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

generate: setup
	$(BIN)/python -m boxwright.crds.generate
	$(BIN)/python -m boxwright.sdk.generate

lock:
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --system-certs \
		--quiet --no-header --no-annotate --output-file requirements.lock $(ARGS)

bench: warm-cache .venv/installed-bench
	@mkdir -p build
	if grep -qwE 'vmx|svm' /proc/cpuinfo && test -c /dev/kvm; \
	then $(AS_ROOT) $(BIN)/python -m benchmarks --json build/bench.json $(ARGS); \
	else $(KVM_NODE) $(BIN)/python -m benchmarks --json /out/bench.json $(ARGS); fi
	$(AS_ROOT) $(BIN)/python -m benchmarks.scale
	$(AS_ROOT) $(BIN)/python -m benchmarks.interfaces
	$(AS_ROOT) $(BIN)/python -m benchmarks.egress
	$(AS_ROOT) $(BIN)/python -m benchmarks.tunnels
	$(AS_ROOT) $(BIN)/python -m benchmarks.interpreter
	$(AS_ROOT) $(BIN)/python -m benchmarks.warm_presets
	$(AS_ROOT) $(BIN)/python -m benchmarks.builds

images:
	tools/build-images

warm-cache: setup
	$(AS_ROOT) $(BIN)/python -m boxwright.local.artifacts
