CLANG ?= clang
CFLAGS ?= -O2 -Wall -Wextra

plugin.wasm: plugin.c kernel.inc $(wildcard sdk/*.[cho])
	$(CLANG) --target=wasm32-wasi -mexec-model=reactor $(CFLAGS) -Isdk -Wl,--strip-debug \
		plugin.c sdk/warpcell.c sdk/bindings.c sdk/bindings_component_type.o -o $@

# The PTX as the items of a C array, with a zero at the end.
kernel.inc: kernel.ptx
	{ od -An -v -td1 kernel.ptx | sed 's/[0-9][0-9]*/&,/g'; echo 0; } > $@

include sdk/kernel.mk
