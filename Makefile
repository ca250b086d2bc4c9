# Every target makes the virtual environment and installs what it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
KERNELS := $(shell find streamtok -name '*.pyx' -o -name '*.pxd')
HEADERS := $(shell find streamtok -name '*.h')

.PHONY: demo test test-heavy test-engines test-hosts test-all lint sanitize fuzz check-install check-arm check-pythons check-portable bench clean
.SECONDARY:

demo: $(VENV)/.built
	@$(BIN)/streamtok demo $(ARGS)

# The processes must agree on the names of the tests, and some names show a set.
test: $(VENV)/.group-test
	PYTHONHASHSEED=0 $(BIN)/pytest -m "not heavy" --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

# The tests that start vLLM or SGLang mostly wait for one process, so the others can run beside them.
ENGINE_TESTS := tests/integrations/vllm tests/integrations/sglang tests/chat/test_against_vllm.py tests/examples/test_vllm_frontend.py
test-heavy: test-engines test-hosts

test-engines: $(VENV)/.group-test $(VENV)/.group-heavy
	$(BIN)/pytest -m heavy $(ENGINE_TESTS) $(ARGS)

test-hosts: $(VENV)/.group-test $(VENV)/.group-heavy
	$(BIN)/pytest -m heavy $(addprefix --ignore ,$(ENGINE_TESTS)) $(ARGS)

test-all: test test-heavy

lint: $(VENV)/.group-test $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(BIN)/cython-lint $(KERNELS)
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

sanitize: $(VENV)/.group-test $(VENV)/.group-kernels
	scripts/sanitize.sh $(BIN)/python

FUZZ_SECONDS ?= 60
FUZZ_SEED ?= 0 # Zero draws a new seed.
fuzz: $(VENV)/.group-test $(VENV)/.group-kernels
	for name in loaders kernels patterns streams replies bodies templates; do \
		$(BIN)/python -m fuzz.$$name -max_total_time=$(FUZZ_SECONDS) -seed=$(FUZZ_SEED) || exit; \
	done

check-install: $(VENV)/.group-kernels
	scripts/check_install.sh $(BIN)/python

check-arm: $(VENV)/.group-kernels
	scripts/check_arm.sh $(BIN)/python

check-portable: $(VENV)/.group-kernels
	scripts/check_portable.sh $(BIN)/python

check-pythons: check-python-3.14 check-python-3.14t

check-python-%: $(VENV)/.group-kernels
	scripts/check_python.sh $(BIN)/python $*

bench: $(VENV)/.group-test $(VENV)/.group-kernels
	@mkdir -p build
	$(BIN)/python -m benchmarks.compare --json build/race.json $(ARGS)
	$(BIN)/python -m benchmarks.chart build/race.json build/race.svg
ifndef ARGS
	for name in requests apis options scaling patterns streaming replies chat hosts pool server server_bounds vllm vllm_parsers; do $(BIN)/python -m benchmarks.$$name || exit; done
	scripts/check_python.sh $(BIN)/python 3.14t -m benchmarks.threads
endif

clean:
	rm -rf build dist *.egg-info $(VENV)/.built
	find streamtok -name '*.so' -delete -o -name '*.c' -delete

$(VENV)/.created:
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q "pip>=25.1"
	@touch $@

$(VENV)/.built: $(VENV)/.created pyproject.toml setup.py $(KERNELS) $(HEADERS)
	@echo "Compiling the kernels, which takes a minute or two."
	find streamtok -name '*.c' ! -newer setup.py -delete
	$(BIN)/pip install -q -e ".[all]"
	$(BIN)/python -m compileall -q streamtok benchmarks tests
	@touch $@

$(VENV)/.group-%: pyproject.toml | $(VENV)/.built
	$(BIN)/pip install -q --group $*
	@touch $@
