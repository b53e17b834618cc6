PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
DEV := .venv/$(BIN)
LOWEST := .venv-lowest/$(BIN)
PROGRAMS := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0 opencode-ai@1.19.5 \
	openai@6.49.0
AGENTS := @anthropic-ai/claude-code cline @openai/codex @github/copilot @google/gemini-cli @kilocode/cli \
	@moonshot-ai/kimi-code opencode-ai @earendil-works/pi-coding-agent @qwen-code/qwen-code
PYTHON_CLIENTS := openai==3.77.0 anthropic==2.25.0 google-genai==3.12.0 langchain-openai==1.8.11 langchain-anthropic==1.9.3 \
	langchain-groq==1.2.1 langchain-deepseek==1.2.1 litellm==1.116.0 pydantic-ai-slim==2.85.0 boto3==1.45.11 python-dotenv
NODE_CLIENTS := node@24 ai@7.1.24 @ai-sdk/openai@4.0.145 @ai-sdk/anthropic@4.0.129 @ai-sdk/google@4.0.137 openai@7.83.0
# Where the system allows it, other people's programs are tested with no network but loopback.
OFFLINE = $(shell unshare -rn ip link set lo up 2>/dev/null && echo "unshare -rn sh -c 'ip link set lo up && exec \"\$$@\"' -")

.PHONY: demo test test-lowest test-ray test-programs test-clients check-readers bench peers

demo: .venv-demo/installed
	.venv-demo/$(BIN)/outlay demo

test: .venv/installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports
	$(DEV)/pytest -q -n auto

# Outlay's own dependencies at the lowest versions that it declares, and then the tests' tools at the newest that fit.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	$(LOWEST)/python -m pip install -q uv
	$(LOWEST)/uv pip compile -q --python $(LOWEST)/python --resolution lowest-direct --no-deps --extra xlsx --extra parquet \
		pyproject.toml -o .venv-lowest/floors.txt
	$(LOWEST)/uv pip install -q --python $(LOWEST)/python -c .venv-lowest/floors.txt -e ".[dev]"
	$(LOWEST)/pytest -q -n auto

test-ray: .venv/installed-ray
	$(OFFLINE) $(DEV)/pytest -q -m ray

test-programs: .venv/installed
	npm install --prefix .programs --no-audit --no-fund $(PROGRAMS)
	$(OFFLINE) env OUTLAY_TEST_PROGRAMS="$(CURDIR)/.programs" $(DEV)/pytest -q -m programs tests/coding

test-clients: .venv/installed
	$(PYTHON) -m venv .venv-clients
	.venv-clients/$(BIN)/python -m pip install -q $(PYTHON_CLIENTS)
	npm install --prefix .venv-clients --no-audit --no-fund $(NODE_CLIENTS)
	$(OFFLINE) $(DEV)/pytest -q -m clients tests/meter

# The newest of each agent against the mock's bill. Some of them do not run on an older Node.
check-readers: .venv/installed
	node -e 'if (parseInt(process.versions.node) < 24) { console.error("this needs Node 24 or newer"); process.exit(1) }'
	npm install --prefix .programs/newest --no-audit --no-fund $(AGENTS:%=%@latest)
	npm list --prefix .programs/newest
	$(OFFLINE) env OUTLAY_TEST_PROGRAMS="$(CURDIR)/.programs/newest" OUTLAY_TEST_RECORDINGS="$(CURDIR)/.programs/recordings" \
		$(DEV)/pytest -q -m programs tests/logs $(ARGS)

peers: .venv/installed
	$(PYTHON) -m venv .venv-peers
	.venv-peers/$(BIN)/python -m pip install -q aiburn inspect-ai pydantic-evals
	npm install --prefix .venv-peers --no-audit --no-fund @ccusage/ccusage-linux-x64

bench: .venv/installed
	$(DEV)/python -m benchmarks $(ARGS)

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(DEV)/python -m pip install -q -e ".[dev]"
	touch $@

.venv/installed-ray: .venv/installed
	$(DEV)/python -m pip install -q -e ".[dev,ray]"
	touch $@
