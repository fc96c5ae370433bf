# Each target installs the Debian packages that it lacks. Only that and the lab run as root.

TARGET := x86_64-unknown-linux-gnu
export LARIAT_BIN ?= $(CURDIR)/target/$(TARGET)/release/lariat
# Spelled out so that root, who has another home, finds what the user built.
export LARIAT_LAB_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/lariat-lab

INSTALL := tests/scripts/install-packages
# Cargo builds as the user, and starts each test program through sudo.
AS_ROOT := --config 'target.$(TARGET).runner = ["$(CURDIR)/tests/scripts/as-root"]'

.PHONY: build package demo bench fuzz test test-all quick lint api pages scenarios lab
.PHONY: check-package check-containers cargo-install installed
.NOTPARALLEL:

# Static, because the server hands its own executable to the nodes. npm brings xterm.js.
build: node_modules
	@$(INSTALL) build
	LARIAT_XTERM="$(CURDIR)/node_modules/@xterm/xterm" \
	RUSTFLAGS="-C target-feature=+crt-static" cargo build --locked --release --target $(TARGET) -p lariat

package: build
	@$(INSTALL) package
	packaging/build "$(LARIAT_BIN)" $(TARGET) target/package

demo: lab
	cargo build --locked -p lariat-tests --bin demo
	@mkdir -p target/demo && rm -f target/demo/env
	@exec tests/scripts/as-root target/debug/demo

# ONLY=word runs the job with that word in its name. BENCH_DIR must be on a disk, as /tmp may not be.
ROUNDS := 3
BENCH_DIR := /var/tmp
bench: build
	@$(INSTALL) bench
	@# Optimised, or the simulated machines would take more of the CPU than their server.
	cargo build --locked --release -p lariat-tests --bin bench
	@exec tests/scripts/as-root env TMPDIR="$(BENCH_DIR)" target/release/bench $(ROUNDS) $(ONLY)

# SECONDS for each target. Without a sanitizer, which would need a nightly Rust.
SECONDS := 600
fuzz:
	@cargo fuzz --version >/dev/null 2>&1 || cargo install --locked cargo-fuzz
	cd dhcp && cargo fuzz run --sanitizer none answer -- -max_total_time=$(SECONDS)
	cd ipmi && cargo fuzz run --sanitizer none datagrams -- -max_total_time=$(SECONDS)

test: lint quick api pages scenarios

test-all: SCENARIOS := slow
test-all: check-containers check-package cargo-install test
	@# Those that wait out the real limits on slow requests.
	cargo test --locked --workspace --test cli -- --ignored

# Tests that need neither root nor QEMU.
quick:
	@$(INSTALL) build quick
	cargo test --locked --workspace --no-fail-fast

lint: node_modules
	@$(INSTALL) build lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
	cargo fmt --check --manifest-path dhcp/fuzz/Cargo.toml
	cargo clippy --locked --manifest-path dhcp/fuzz/Cargo.toml -- -D warnings
	cargo fmt --check --manifest-path ipmi/fuzz/Cargo.toml
	cargo clippy --locked --manifest-path ipmi/fuzz/Cargo.toml -- -D warnings
	grep -rlIZE '^#!.*\b(ba)?sh$$' --exclude-dir=.git --exclude-dir=node_modules --exclude-dir=target \
		--exclude='*.md' --exclude='*.rs' . | xargs -0 shellcheck
	npm run lint

# Schemathesis against the OpenAPI document, in a network namespace that has only loopback.
api: build
	@$(INSTALL) api
	venv=$$(tests/scripts/install-schemathesis) && \
	"$$venv/bin/ruff" check --no-cache tests/scripts/api && \
	tests/scripts/as-root tests/scripts/api/run "$(LARIAT_BIN)" "$$venv"

# The web pages in Chromium, with no guests behind them.
pages: build node_modules
	@$(INSTALL) browser
	npm test

# Two guests at a time: each keeps a core busy. ONLY=word runs the tests with that word in their name.
SCENARIOS := lab
scenarios: lab node_modules
	@$(INSTALL) browser scenarios $(SCENARIOS)
	cargo test --locked -p lariat-tests --tests --features $(SCENARIOS) $(AS_ROOT) -- --test-threads=2 $(ONLY)

check-package: package
	@$(INSTALL) check-package
	tests/scripts/check-package target/package

check-containers:
	@$(INSTALL) lint package
	tests/scripts/check-containers

# As a user would: from the last commit, with nothing of the working tree. It builds afresh: in a kept
# folder, Cargo takes the crates of an earlier commit for this one's.
cargo-install:
	@$(INSTALL) build
	cargo install --locked --git "file://$(CURDIR)" --root target/installed lariat

# The scenarios of the .deb, the tarball and `cargo install`, which `test-all` runs too.
installed: package cargo-install lab
	@$(INSTALL) os
	cargo test --locked -p lariat-tests --test installed --features slow $(AS_ROOT) -- --test-threads=2 $(ONLY)

lab: build
	@$(INSTALL) lab
ifeq ($(LARIAT_LAB_IMAGES),)
	@$(INSTALL) os
	tests/os/build
endif

node_modules: package-lock.json
	@$(INSTALL) node
	npm ci
	@touch $@
