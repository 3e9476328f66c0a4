# make images   ten checkerboards, images/N.ppm of N times 800x600 (554 MB)
# make data     the matrices of the dilated convolution study, data/N.in of NxN (1.3 GB)
.PHONY: images data
images: $(foreach n,1 2 3 4 5 6 7 8 9 10,images/$(n).ppm)
data: $(foreach n,3 13 64 4096 8192 16384,data/$(n).in)

images/%.ppm: | $(BUILD)/imgconv
	@mkdir -p $(@D)
	$(BUILD)/imgconv generate checkerboard --size $$((800 * $*))x$$((600 * $*)) -o $@

data/%.in: | $(BUILD)/imgconv
	@mkdir -p $(@D)
	$(BUILD)/imgconv generate rand --size $*x$* -o $@
