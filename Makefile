PYTHON ?= python3
UV := .venv/bin/uv
SYNC := $(UV) sync --frozen --inexact --compile-bytecode --quiet
LOWEST_TESTS := tests/live/test_own_modules.py tests/workflows/test_outbound.py tests/notifications/test_channels.py \
	tests/reviews/test_pages.py tests/accounts/test_signing_in.py tests/operations/test_watching.py

TYPESCRIPT := sdk/typescript/node_modules/.package-lock.json

.PHONY: demo install install-dev install-frameworks test test-adapters test-release test-lowest lint benchmark

demo: install
	@SECONDKEY_HOME="$(CURDIR)/.demo" .venv/bin/secondkey demo $(if $(PORT),--port $(PORT))

install: $(UV)
	@$(SYNC) --no-dev

install-dev: $(UV)
	@$(SYNC)

install-frameworks: $(UV)
	@$(SYNC) --group frameworks

test: install-dev
	.venv/bin/pytest --numprocesses auto --maxprocesses 4

test-adapters: install-frameworks $(TYPESCRIPT)
	npm test --silent --prefix sdk/typescript
	npm ci --silent --prefix tests/adapters
	.venv/bin/pytest --numprocesses auto --maxprocesses 4 tests/adapters

test-release: install-dev
	.venv/bin/pytest -m release tests/release

# The oldest version of each dependency that pyproject.toml allows. Needs PostgreSQL and Redis.
test-lowest: $(UV)
	$(UV) venv --quiet --clear --python .venv/bin/python .venv/lowest
	$(UV) pip install --quiet --python .venv/lowest --resolution lowest-direct --editable .
	$(UV) pip install --quiet --python .venv/lowest aiosmtpd hypothesis psutil pytest-django time-machine trustme
	.venv/lowest/bin/pytest --quiet -m "" $(LOWEST_TESTS)

lint: install-frameworks $(TYPESCRIPT)
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/django-admin makemigrations --check --dry-run --settings tests.settings --pythonpath .
	npm run --silent --prefix sdk/typescript lint

benchmark: $(UV)
	@$(SYNC) --group peers
	.venv/bin/python -m benchmarks.cycle

$(TYPESCRIPT): sdk/typescript/package-lock.json
	npm ci --silent --prefix sdk/typescript

$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Secondkey needs Python 3.11 or later: try make PYTHON=python3.11")'
	@echo "Installing into .venv ..."
	@$(PYTHON) -m venv .venv
	@.venv/bin/python -m pip install --quiet --disable-pip-version-check uv==0.13.15
