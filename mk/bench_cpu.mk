# make bench [SECTIONS='rgb8 large'] [PHOTO=photo.png] [VIPS=/path/to/vips] races the CPU back end against its
# peers. scripts/bench/cpu.py --help lists the sections.
.PHONY: bench
bench: $(BUILD)/imgconv
	@IMGCONV=$< PHOTO='$(PHOTO)' VIPS='$(VIPS)' python3 scripts/bench/cpu.py $(SECTIONS)
