.PHONY: build test state-tests check-install demo dev lint bench peers engine geth bsc fireeth foundry hardhat contracts substreams-core wasmtime ch-up ch-down
.NOTPARALLEL:

INSTALLED := node_modules/.package-lock.json
TOOLCHAIN := localdata/toolchain/bin/clickhouse
GETH := localdata/toolchain/bin/geth
BSC := localdata/toolchain/bin/bsc
FIREETH := localdata/toolchain/bin/fireeth
SUBSTREAMS_CORE := test/tools/substreams-core/node_modules/.package-lock.json
FOUNDRY := test/tools/foundry/node_modules/.package-lock.json
HARDHAT := test/tools/hardhat/node_modules/.package-lock.json
WASMTIME := localdata/wasmtime
PEERS := localdata/peers
# `test` runs these only with ALL_TESTS=1, which keeps it within six minutes.
SLOW_TESTS := bsc/logs bsc/validators checkpoint/lifetime cli/corpus crash/chains crash/power crash/recovery docs/guides \
	events/logs-following head/geth head/model layout/kinds layout/tokens migrate/migrate onboard/snap onboard/snap-busy \
	serve/other-homes sources/portal-geth store/server sync/faulty-nodes sync/proof-cost sync/track sync/votes
CONTRACTS := bench/peers/contracts/node_modules/.package-lock.json

# Empty where npm has a chdb build. Expanded for each recipe, so that it sees what `npm ci` has just installed.
EVM_STATE_CLICKHOUSE_BIN ?= $(if $(shell ls node_modules/@chdb/lib-*/libchdb.* 2>/dev/null),,$(CURDIR)/$(TOOLCHAIN))
export EVM_STATE_CLICKHOUSE_BIN

build: engine
	npm run build

test: build foundry hardhat contracts substreams-core $(if $(GETH_BIN),,$(if $(shell command -v go),geth)) $(if $(shell python3 -m pip --version 2>/dev/null),wasmtime)
	npm test -- $(if $(ALL_TESTS),,$(SLOW_TESTS:%=--exclude test/%.test.ts))

# Every official state test in the corpus, interpreted and compiled. `test` runs a sample.
state-tests: build
	STATE_TESTS=all npx vitest run test/evm/state.test.ts

# Installs the package outside the checkout and runs the main job there. It needs git, geth and the npm registry.
# NODES names other versions of Node to do that on.
check-install: build $(if $(GETH_BIN),,geth)
	node scripts/check-install.mjs $(NODES:%=--node %)

demo: build
	node scripts/demo/demo.mjs

# The sample's values reach the command through the environment, so the shell never reads them as syntax.
dev: export ACCOUNTS ?= 0x98dd051fe7d43b2943b1245ca26e8c565dc5ffff,0xbb4CdB9CBd36B01bD1cBaEBF2De08d9173bc095c,0x0000F90827F1C53a10cb7A02335B175320002935
dev: export START_BLOCK ?= 120140091
dev: export STOP_BLOCK ?= 120140123
dev: export SOURCE ?= substreams
dev: build
	node dist/cli/main.js ingest --accounts "$$ACCOUNTS" --start-block "$$START_BLOCK" --source "$$SOURCE" \
		$${STOP_BLOCK:+--stop-block "$$STOP_BLOCK"} $${ENDPOINT:+--endpoint "$$ENDPOINT"} $${CH_STATE:+--state-dir "$$CH_STATE"}

lint: $(INSTALLED)
	npm run lint
	npm run typecheck
	node scripts/check-imports.mjs
	node scripts/check-lock.mjs

# Takes SIZE, ROWS and RUNS. PEERS_DIR names a folder of peers that are built already.
bench: build $(CONTRACTS) $(if $(GETH_BIN),,$(if $(shell command -v go),geth)) $(if $(shell command -v go),bsc) $(if $(PEERS_DIR),,peers)
	node bench/run.mjs

ch-up:
	docker compose up --detach --wait clickhouse

ch-down:
	docker compose down clickhouse

engine: $(INSTALLED)
	@case "$$EVM_STATE_CLICKHOUSE_BIN" in */$(TOOLCHAIN)) $(MAKE) --silent $(TOOLCHAIN) ;; esac

# A linked node_modules belongs to another checkout, and `npm ci` would empty it.
$(INSTALLED): package-lock.json
	test -L node_modules || npm ci --include=dev --include=optional --no-audit --no-fund

$(TOOLCHAIN): $(wildcard scripts/toolchain/*)
	scripts/toolchain/install.sh

# The node that tests check against. Without Go, and without another in GETH_BIN, those tests are skipped.
geth: $(GETH)

# Builds the package $(2) of the first prerequisite's module, with cgo if $(1) is 1.
go-build = cd $(<D) && CGO_ENABLED=$(1) go build -ldflags='-s -w' -o "$(CURDIR)/$@" $(2) && touch "$(CURDIR)/$@"

$(GETH): test/tools/geth/go.mod test/tools/geth/go.sum
	$(call go-build,0,github.com/ethereum/go-ethereum/cmd/geth)

# BSC's client, which also needs C and C++ compilers. It takes minutes, so `test` uses it only once it is built.
bsc: $(BSC)

$(BSC): test/tools/bsc/go.mod test/tools/bsc/go.sum
	$(call go-build,1,github.com/ethereum/go-ethereum/cmd/geth)

# StreamingFast's Substreams and Firehose server. `test` does not build this either.
fireeth: $(FIREETH)

$(FIREETH): test/tools/fireeth/go.mod test/tools/fireeth/go.sum test/tools/fireeth/main.go
	$(call go-build,0,.)

# Clients that fork from `serve`: forge with cast, and Hardhat.
foundry: $(FOUNDRY)
hardhat: $(HARDHAT)

$(FOUNDRY) $(HARDHAT): %/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund

# The official client, which checks the package and the request. It needs an older protobuf than the product.
substreams-core: $(SUBSTREAMS_CORE)

$(SUBSTREAMS_CORE): test/tools/substreams-core/package-lock.json
	cd test/tools/substreams-core && npm ci --no-audit --no-fund

# The runtime of Substreams providers. Without Python 3 and pip, its tests are skipped.
wasmtime: $(WASMTIME)

$(WASMTIME): test/tools/wasmtime/requirements.txt
	rm -rf $@
	python3 -m pip install --quiet --disable-pip-version-check --no-compile --no-deps --only-binary :all: \
	  --require-hashes --requirement $< --target $@

# The native programs that `bench` compares with. Without Go or Rust, the rows that need them are not measured.
peers: $(if $(shell command -v go),$(PEERS)/stacktrie) $(if $(shell command -v cargo),$(PEERS)/hash-builder)

$(PEERS)/stacktrie: $(wildcard bench/peers/go/*)
	cd bench/peers/go && CGO_ENABLED=0 go build -o "$(CURDIR)/$@" .
	touch $@

$(PEERS)/hash-builder: $(wildcard bench/peers/rust/Cargo.* bench/peers/rust/src/*.rs bench/peers/rust/src/bin/*.rs)
	cargo build --release --locked --manifest-path bench/peers/rust/Cargo.toml --target-dir $(PEERS)/cargo
	cp $(addprefix $(PEERS)/cargo/release/,prost-decode revm-call hash-builder) $(PEERS)

contracts: $(CONTRACTS)

$(CONTRACTS): bench/peers/contracts/package-lock.json
	cd bench/peers/contracts && npm ci --ignore-scripts --no-audit --no-fund
