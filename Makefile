PYTHON ?= python3
BIN := .venv/bin

# Any of gpu, gs, az and bench, separated by commas. The choice is remembered until another is given.
INSTALLED_EXTRAS := $(shell cat .venv/.installed 2>/dev/null)
EXTRAS ?= $(INSTALLED_EXTRAS)
ifneq ($(EXTRAS),$(INSTALLED_EXTRAS))
.PHONY: .venv/.installed
endif

.PHONY: demo test test-manual test-deploy test-image test-install deploy-tools lint install pin

demo: install
	$(BIN)/hct-job run --local --demo

# The two workers use both cores, so further threads of BLAS would only wait for each other.
test: install
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup --ignore tests/deploy --ignore tests/manual

# SANDBOX is a command to run the trials under, such as one that leaves them only loopback. Installing needs the network.
test-manual: install
	$(SANDBOX) $(BIN)/pytest -rfEs -n 2 tests/manual

test-deploy: install deploy-tools
	$(SANDBOX) $(BIN)/pytest -rfEs tests/deploy --ignore tests/deploy/test_image.py --ignore tests/deploy/test_install.py

test-image: install
	SANDBOX='$(SANDBOX)' $(BIN)/pytest tests/deploy/test_image.py

test-install: install
	SANDBOX='$(SANDBOX)' $(BIN)/pytest tests/deploy/test_install.py

deploy-tools: .tools/.installed

.tools/.installed: Makefile
	@command -v micromamba >/dev/null || { echo "The deployment trials get their servers with micromamba: install it first." >&2; exit 1; }
	micromamba create --quiet --yes --prefix "$(CURDIR)/.tools" --channel conda-forge \
		minio-server kubernetes-server=1.34 kubernetes-client=1.34 etcd kustomize=5 openssl nodejs=20
	PATH="$(CURDIR)/.tools/bin:$$PATH" npm install --silent --global --prefix "$(CURDIR)/.tools" azurite@3.37.0
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.installed

# The CPU and GPU builds write the same files, so whichever is there is removed first.
# Compiled bytecode more than halves the time Ray takes to start.
.venv/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	rm -f $@
	$(BIN)/uv pip uninstall --quiet --python $(BIN)/python tensorflow tensorflow-cpu xgboost xgboost-cpu
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt -r pyproject.toml \
		--extra dev $(if $(EXTRAS),--extra $(EXTRAS))
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps -e .
	echo '$(EXTRAS)' > $@

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv==0.14.0

# With all extras, gpu takes the place of the CPU builds, so those are named again.
pin: | $(BIN)/uv
	printf 'tensorflow-cpu\nxgboost-cpu\n' | $(BIN)/uv pip compile --quiet pyproject.toml - --all-extras \
		--universal --python-version 3.11 --no-header --no-annotate -o constraints.txt
