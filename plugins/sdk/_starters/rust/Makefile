.PHONY: build
build:
	cargo build --offline --release --target wasm32-unknown-unknown --target-dir target
	cp target/wasm32-unknown-unknown/release/plugin.wasm @NAME@.wasm
