# The GPU race. It needs numpy; CV-CUDA, NPP, PyTorch (for cuDNN) and CuPy take part where they are installed.
.PHONY: bench-gpu
bench-gpu: libraries
	python3 scripts/bench/gpu.py $(BUILD)/$(SHARED_LIBRARY) $(BENCH_ARGS)
