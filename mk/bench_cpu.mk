# make bench [SECTIONS='everyday --isa avx2'] [PYTHON=venv/bin/python] [PHOTO=photo.png] [VIPS=/path/to/vips] races
# the CPU back end against its peers. scripts/bench/cpu.py --help lists the sections and options.
.PHONY: bench
bench: $(BUILD)/imgconv libraries
	@IMGCONV=$< LIBIMGCONV=$(BUILD)/$(SHARED_LIBRARY) PHOTO='$(PHOTO)' VIPS='$(VIPS)' $(PYTHON) scripts/bench/cpu.py $(SECTIONS)
