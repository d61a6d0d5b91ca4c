NVCC ?= nvcc

plugin.wasm: $(wildcard *.py) kernel.ptx sdk/warpcell_sdk.py
	componentize-py -d sdk/wit -w tested-plugin componentize -p . -p sdk plugin -o $@

kernel.ptx: kernel.cu
	@if command -v $(NVCC) >/dev/null; then $(NVCC) -ptx -O3 -lineinfo -arch=compute_75 kernel.cu -o $@; \
	else echo "warning: there is no nvcc, so kernel.ptx is used and kernel.cu is not"; fi
