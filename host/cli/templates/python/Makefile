plugin.wasm: $(wildcard *.py) kernel.ptx sdk/warpcell_sdk.py
	componentize-py -d sdk/wit -w tested-plugin componentize -p . -p sdk plugin -o $@

include sdk/kernel.mk
