# A stack placed first overflows into a trap and not into the data.
.PHONY: build
build:
	clang --target=wasm32 -O2 -Wall -mbulk-memory -nostdlib -Wl,--no-entry,--stack-first -o @NAME@.wasm plugin.c
