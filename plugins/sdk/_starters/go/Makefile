.PHONY: build
build:
	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -buildvcs=false -o @NAME@.wasm .
