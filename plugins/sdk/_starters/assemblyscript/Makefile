.PHONY: build
build:
	asc --outFile @NAME@.wasm
