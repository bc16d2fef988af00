# Rebuilds the committed test modules. It needs clang, lld and wabt.
CLANG ?= clang

.PHONY: all
all:
	$(CLANG) --target=wasm32 -O2 -mbulk-memory -nostdlib -Wl,--no-entry -I../sdk/c -o probe.wasm probe.c
	chmod -x probe.wasm
	wat2wasm --debug-names -o hostile.wasm hostile.wat
	wat2wasm --debug-names -o ../internal/meter/testdata/features.wasm ../internal/meter/testdata/features.wat
