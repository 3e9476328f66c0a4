# The GPU race. It needs numpy; CV-CUDA, NPP, PyTorch (for cuDNN) and CuPy take part where they are installed.
.PHONY: bench-gpu
bench-gpu: $(BUILD)/imgconv
	$(PYTHON) scripts/bench/gpu.py $< $(BENCH_ARGS)
