PYTHON ?= python3
BIN := .venv/bin
# The pin shares one pip command with the project, so that pip never picks another build of torch.
# Compiling all the packages' modules in advance would take minutes; few of them are ever imported.
INSTALL := $(BIN)/pip install --quiet --no-compile torch==2.13.0 --editable
# The few that are must then keep their bytecode, or every process that a test starts compiles torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-quick test-lowest gpu benchmarks lint docs setup

demo: .venv/.core
	$(BIN)/seqwright demo

# Both cores already run tests, so a second thread of BLAS, or of a command that a test starts, would only spin.
test test-quick test-lowest: export OMP_NUM_THREADS := 1

test: setup
	$(BIN)/pytest --numprocesses 2 --dist worksteal --durations 30

# The tests that lean hardest on other packages, with the lowest versions that pyproject.toml allows put first on the path.
# Plugins stay out, as those of the newer versions beneath would be found too. So do base models: transformers has higher floors.
test-lowest: setup .venv/.lowest
	PYTHONPATH=$(CURDIR)/.venv/lowest NUMBA_CACHE_DIR=$(CURDIR)/.venv/lowest/numba-cache \
		PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(BIN)/pytest -k 'not -base]' \
		tests/data tests/settings tests/tokenizers tests/report tests/formats tests/commands \
		tests/decoding/test_arpa.py tests/outputs/test_metrics.py tests/export/test_ctranslate2.py \
		tests/export/test_onnx.py::test_two_sources_with_one_encoder_and_any_names

# The packages at the bottom whole, and of the rest what trains, saves and resumes a model of each kind.
QUICK := data settings tokenizers layers inputs formats test_files.py findings/test_catalog.py checks/test_network.py \
	outputs/test_capabilities.py outputs/test_metrics.py training/test_callbacks.py training/test_trainer.py

test-quick: setup
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(addprefix tests/,$(QUICK))

# The device tests, a short run of each kind, and steps beside plain PyTorch. `make gpu DEVICE=mps` takes Apple's GPU.
DEVICE := cuda
gpu:
	@[ $(DEVICE) != cuda ] || nvidia-smi --list-gpus 2>/dev/null || { echo "make gpu: nvidia-smi finds no GPU here"; exit 1; }
	@[ $(DEVICE) != mps ] || [ "$$(uname -sm)" = "Darwin arm64" ] || { echo "make gpu: this is no Mac with Apple's GPU"; exit 1; }
	$(MAKE) setup
	@$(BIN)/python -c 'import sys, torch; sys.exit(0 if torch.$(DEVICE).device_count() else f"make gpu: torch {torch.__version__} finds no $(DEVICE) device")'
	$(BIN)/pytest tests/devices -m gpu
	$(BIN)/python benchmarks/gpu_training.py --device $(DEVICE)
	$(BIN)/python benchmarks/gpu_steps.py --device $(DEVICE)

# The figures of docs/performance.md, in about 20 minutes on an idle machine. That page says how to get these four.
DATA := recipes/data
TRANSLATOR := recipes/multi30k/runs/from-init
OPENNMT_PYTHON := .venv/opennmt/bin/python
DECODER_TEST := recipes/downloads/text/flashlight/lib/text/test/decoder
BENCHMARK := $(BIN)/python benchmarks
benchmarks: .venv/.peers
	@ls -d $(DATA)/multi30k $(DATA)/an4 $(TRANSLATOR) $(OPENNMT_PYTHON) $(DECODER_TEST) >/dev/null
	$(BENCHMARK)/translation.py $(DATA)/multi30k $(OPENNMT_PYTHON) --models transformer
	$(BENCHMARK)/translating.py $(TRANSLATOR) $(DATA)/multi30k/test_2016_flickr.en $(DATA)/multi30k/test_2016_flickr.de --threads 2
	$(BENCHMARK)/transcribing.py $(DATA)/an4/test.lst $(DATA)/an4/dev.lst --threads 2
	$(BENCHMARK)/startup.py
	$(BENCHMARK)/serving.py $(TRANSLATOR) $(DATA)/multi30k/val.en --requests 400
	$(BENCHMARK)/decoding.py golden $(DECODER_TEST)
	$(BENCHMARK)/conv1d.py --parts long
	$(BENCHMARK)/conv_network.py
	$(BENCHMARK)/losses.py
	$(BENCHMARK)/lstm.py
	$(BENCHMARK)/output_layer.py

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/mkdocs build --strict

# Rewrites the generated pages, and builds the manual into site/.
docs: setup
	$(BIN)/python docs/generate.py
	$(BIN)/mkdocs build --strict

setup: .venv/.all

.venv/.core: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.all: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[media,pretrained,onnx,ctranslate2,opennmt,serve,tensorboard,tensorflow,dev]'
	touch $@ .venv/.core

.venv/.peers: | .venv/.all
	$(BIN)/pip install --quiet flashlight-text==0.0.7 faster-whisper
	touch $@

.venv/.lowest: pyproject.toml .ci/lowest.py | .venv/.all
	rm -rf .venv/lowest
	$(BIN)/python .ci/lowest.py > .venv/lowest.txt
	$(BIN)/pip install --quiet --no-compile --only-binary :all: --target .venv/lowest --requirement .venv/lowest.txt
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
