# Rebuilds the stock plugins. The modules are committed, so that building Sluice needs only Go.
# One version of clang and lld always gives the same bytes; the committed ones are from 14.
CLANG ?= clang
OUT ?= .

# Compiling and linking are separate steps because clang, when it links with -O2, also runs any
# wasm-opt that it finds. A stack placed first overflows into a trap and not into the data.
COMPILE = --target=wasm32 -mcpu=mvp -mbulk-memory -std=c11 -O2 -ffreestanding -Wall -Wextra -Werror -I../sdk/c
LINK = --target=wasm32 -nostdlib -Wl,--no-entry,--stack-first,-z,stack-size=32768

MODULES = $(patsubst %.c,$(OUT)/%.wasm,$(wildcard *.c))

# A checkout's file times say nothing about which is newer, so every module is always rebuilt.
.PHONY: all FORCE
all: $(MODULES)

$(OUT)/%.wasm: %.c FORCE
	$(CLANG) $(COMPILE) -c -o $(OUT)/$*.o $<
	$(CLANG) $(LINK) -o $@ $(OUT)/$*.o
	rm $(OUT)/$*.o
	chmod -x $@
