# Keeps kernel.ptx true to kernel.cu. Files' times mean nothing after a clone, so kernel.ptx.source holds the text that the
# PTX was compiled from. A kernel with headers of its own is compiled every time.
NVCC ?= nvcc

kernel.ptx: FORCE
	@if test -f $@ && cmp -s kernel.cu $@.source && ! grep -q 'include *"' kernel.cu; then exit 0; fi; \
	if command -v $(NVCC) >/dev/null; then $(NVCC) -ptx -O3 -lineinfo -arch=compute_75 kernel.cu -o $@.new; \
	else warpcell check kernel.cu --arch sm_75 --ptx $@.new; fi \
	|| { echo 'kernel.ptx may not match kernel.cu, and neither nvcc nor `warpcell check` compiled it' >&2; exit 1; }; \
	if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi && cp kernel.cu $@.source

FORCE:
