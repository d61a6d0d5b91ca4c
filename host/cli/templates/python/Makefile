NVCC ?= nvcc

plugin.wasm: $(wildcard *.py) kernel.ptx sdk/warpcell_sdk.py
	componentize-py -d sdk/wit -w tested-plugin componentize -p . -p sdk plugin -o $@

kernel.ptx: kernel.cu
	@if command -v $(NVCC) >/dev/null; then $(NVCC) -ptx -O3 -lineinfo -arch=compute_75 kernel.cu -o $@; \
	else warpcell check kernel.cu --ptx $@ || { echo 'kernel.cu is newer than kernel.ptx; if it has not changed, touch kernel.ptx'; false; }; fi
