# Every target does its own set-up, under .tools/. "make test" needs only Go and a C compiler.
TOOLS := .tools
PAIRS ?=
PROBLEMS ?=
MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
GOLANGCI_LINT := v2.15.0
# An example that uses fullstep as another module would. After changing go.mod, run "go mod tidy" there too.
OUTSIDE_MODULE := examples/algorithm

.PHONY: fullstep install dist test lint check-release pin-release check-tokenizers check-peers check-reward-curves llama-server check-server check-export bench bench-ablations bench-scale bench-families bench-limits reproduce kernels check-kernels check-gpu-compile check-gpu-cost check-cuda-install check-gpu gpu-kit

fullstep:
	go build -o $@ ./train

PREFIX ?= $(HOME)/.local

install: fullstep
	mkdir -p $(PREFIX)/bin
	install fullstep $(PREFIX)/bin/

# One archive for machines like this one, which then need no Go.
DIST := fullstep-$(shell go env GOOS)-$(shell go env GOARCH)

dist:
	rm -rf dist/$(DIST)
	go build -trimpath -ldflags '-s -w' -o dist/$(DIST)/fullstep ./train
	cp -r README.md LICENSE docs dist/$(DIST)/
	tar -C dist -czf dist/$(DIST).tar.gz $(DIST)

test:
	go test -timeout 20m ./...
	go test -C $(OUTSIDE_MODULE) ./...

lint: $(TOOLS)/golangci-lint-$(GOLANGCI_LINT) $(TOOLS)/lint/ready
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}/*.go' ./...) $(OUTSIDE_MODULE)); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet ./...
	$< run --build-tags hftokenizers ./internal/tokenizer
	$< run
	cd $(OUTSIDE_MODULE) && go vet ./... && $(abspath $<) run
	$(TOOLS)/lint/bin/ruff check
	$(TOOLS)/lint/bin/ruff format --check
	$(TOOLS)/lint/bin/mypy

# Holds this build's outputs to a release's, up to rounding. ONLY=REGEX picks cases by name.
RELEASE ?= 5e8d889

check-release: fullstep $(TOOLS)/release/$(RELEASE)/fullstep
	scripts/compare-release.sh $(TOOLS)/release/$(RELEASE)/fullstep ./fullstep $(TOOLS)/release/$(RELEASE)/compared

# Records what this commit exports, accepts and stores, for the tests to hold later ones to.
COMMIT = $(shell git rev-parse --short=7 HEAD)

pin-release: fullstep
	mkdir -p compat/testdata/$(COMMIT)/api
	go run ./scripts/pinapi >compat/testdata/$(COMMIT)/api/api.go
	go test ./train/cli -run ReleasedVerbs -args -record-flags $(COMMIT)
	scripts/pin-release.sh ./fullstep compat/testdata/$(COMMIT)/stored.tar.gz

$(TOOLS)/release/%/fullstep:
	mkdir -p $(@D)/source
	git archive $* | tar -x -C $(@D)/source
	go build -C $(@D)/source -buildvcs=false -o $(abspath $@) ./train

# Holds the Go tokenizer to the ids of Hugging Face's Rust one. Needs cargo.
# That is built unoptimised, which is quicker, and so kept apart from a library that the program links.
check-tokenizers:
	CARGO_PROFILE_RELEASE_OPT_LEVEL=0 scripts/build-hf-tokenizers.sh $(TOOLS)/unoptimised
	CGO_LDFLAGS="-L$(CURDIR)/$(TOOLS)/unoptimised" go test -tags hftokenizers ./internal/tokenizer

check-peers: fullstep $(TOOLS)/peers/ready
	$(TOOLS)/peers/bin/python bench/check_peers.py --model $(MODEL) $(firstword $(PAIRS))
	$(TOOLS)/peers/bin/python bench/check_grpo.py
	$(TOOLS)/peers/bin/python bench/check_templates.py

# Runs the script in examples/trl and its port, with 4 seeds each.
check-reward-curves: fullstep $(TOOLS)/peers/ready
	rm -rf $(TOOLS)/reward-curves
	$(TOOLS)/peers/bin/python bench/reward_curves.py $(TOOLS)/reward-curves

PORT ?= 8080
SERVED := HuggingFaceTB/SmolLM2-135M-Instruct
LLAMA_SERVER := $(TOOLS)/llama/bin/llama-server --model $(TOOLS)/smollm2/model.gguf --host 127.0.0.1 --port $(PORT) --parallel 4 --ctx-size 8192 \
	--cache-type-k f32 --cache-type-v f32 --flash-attn off

llama-server: $(TOOLS)/llama/bin/llama-server $(TOOLS)/smollm2/model.gguf
	$(LLAMA_SERVER)

check-server: fullstep $(TOOLS)/llama/bin/llama-server $(TOOLS)/smollm2/model.gguf
	scripts/check-server.sh ./fullstep $(SERVED) http://127.0.0.1:$(PORT) $(LLAMA_SERVER)

$(TOOLS)/llama/bin/llama-server:
	micromamba create --yes --quiet --prefix $(CURDIR)/$(TOOLS)/llama --channel conda-forge 'llama.cpp=9222=cpu*'

$(TOOLS)/smollm2/model.gguf: | fullstep
	./fullstep export --model $(SERVED) --format gguf --precision f32 --no-built-in-prompt --out $(@D)

check-export: fullstep $(TOOLS)/llama/bin/llama-server $(TOOLS)/peers/ready
	$(TOOLS)/peers/bin/python bench/check_export.py $(TOOLS)/llama/bin/llama-server

bench: fullstep $(TOOLS)/peers/ready
	$(TOOLS)/peers/bin/python bench/compare.py --model $(MODEL) $(addprefix --problems ,$(PROBLEMS)) $(PAIRS)

bench-ablations: fullstep
	python3 bench/compare.py --ablations --model $(MODEL) $(PAIRS)

# SCALE names a comparison in docs/evidence.md. It stops after TIME, and the same command goes on. CORES=0,1 runs a step on each of those.
SCALE ?= habit
TIME ?= 0
CORES ?=

reproduce:
	go run ./bench/reproduce -scale $(SCALE) -time $(TIME) -cores=$(CORES)

# Needs Open MPI, 24 GiB of memory and 15 GB of temporary disk.
bench-scale: fullstep
	python3 bench/scale.py $(firstword $(PAIRS))

# Needs 16 GiB of memory.
bench-families: fullstep $(TOOLS)/peers/ready
	$(TOOLS)/peers/bin/python bench/families.py $(firstword $(PAIRS))

# Needs 3 GB of temporary disk. OTHER names another build, to be measured beside this one.
bench-limits: fullstep
	python3 bench/limits.py ./fullstep $(OTHER)

kernels: $(TOOLS)/nvrtc/ready
	$(TOOLS)/nvrtc/bin/python scripts/build_ptx.py

check-kernels: $(TOOLS)/nvrtc/ready
	$(TOOLS)/nvrtc/bin/python scripts/build_ptx.py --check

check-gpu-compile: $(TOOLS)/jax/ready
	rm -rf $(TOOLS)/recordings
	go run ./scripts/record compile $(TOOLS)/recordings
	TF_CPP_MIN_LOG_LEVEL=2 $(TOOLS)/jax/bin/python scripts/check_gpu_compile.py $(TOOLS)/recordings

check-gpu-cost: $(TOOLS)/jax/ready
	rm -rf $(TOOLS)/costed
	go run ./scripts/record cost $(TOOLS)/costed
	TF_CPP_MIN_LOG_LEVEL=2 $(TOOLS)/jax/bin/python scripts/check_gpu_cost.py $(TOOLS)/costed

# Downloads about 4 GB.
check-cuda-install: fullstep
	scripts/check-cuda-install.sh ./fullstep

check-gpu: fullstep $(TOOLS)/peers/ready
	PYTHONPATH=bench $(TOOLS)/peers/bin/python -m gpu $(PARTS)

# What check-gpu needs on a machine with PyTorch and JAX, but no Go and no network; see docs/kernels.md.
gpu-kit: $(TOOLS)/lint/ready
	scripts/make-gpu-kit.sh $(TOOLS)/gpu-kit $(TOOLS)/lint/bin/python

$(TOOLS)/golangci-lint-$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/$(TOOLS)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT)
	mv $(TOOLS)/bin/golangci-lint $@

PYTHON ?= python3

.PRECIOUS: $(TOOLS)/%/ready
$(TOOLS)/%/ready: scripts/requirements/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@
