# nvcc is looked for on PATH and in the usual places. cudart is linked statically and loads the driver only when
# a GPU is asked for, so one binary runs with or without one.
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard $(CUDA_HOME:%=%/bin/nvcc) /usr/local/cuda/bin/nvcc /opt/cuda/bin/nvcc))
CUDA ?= $(if $(NVCC),1,0)

OLDEST_CUDA := 12
ifneq ($(CUDA),0)
NVCC_RELEASE := $(shell $(NVCC) --version | sed -n 's/.*release \([0-9]*\.[0-9]*\).*/\1/p')
ifeq ($(shell [ '$(basename $(NVCC_RELEASE))' -lt $(OLDEST_CUDA) ] 2>/dev/null && echo old),old)
$(info Building for the CPU only: $(NVCC) is CUDA $(NVCC_RELEASE), and the GPU code needs $(OLDEST_CUDA).0 or later.)
override CUDA := 0
endif
endif

ifeq ($(CUDA),0)
LIBRARY_SOURCES := $(filter-out src/backend/gpu%,$(LIBRARY_SOURCES))
else
CUDA_ROOT := $(realpath $(dir $(realpath $(shell command -v $(NVCC))))..)
# Machine code for each generation that this nvcc knows; CUDA 13 has dropped the first two.
ifndef CUDA_ARCHS
CUDA_ARCHS := $(filter $(subst compute_,,$(shell $(NVCC) --list-gpu-arch)),61 70 75 80 90 100 120)
endif
# The driver compiles PTX for cards that take none of that: Jetson Xavier (70), Orin (80) and those to come.
PTX_ARCHS := $(sort $(filter 70 80,$(CUDA_ARCHS)) $(lastword $(CUDA_ARCHS)))
NVCC_FLAGS := -std=c++17 -O3 -lineinfo -Xfatbin=-compress-all -Wno-deprecated-gpu-targets $(INCLUDES) \
	$(foreach arch,$(CUDA_ARCHS),-gencode=arch=compute_$(arch),code=sm_$(arch)) \
	$(foreach arch,$(PTX_ARCHS),-gencode=arch=compute_$(arch),code=compute_$(arch)) \
	-Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics,-Wall,-Wextra \
	$(if $(WERROR),-Werror=all-warnings -Xcompiler=-Werror) $(NVCCFLAGS)
CUDA_LIBS := $(addprefix -L,$(wildcard $(CUDA_ROOT)/lib64 $(CUDA_ROOT)/lib)) -lcudart_static -lrt
LIBRARY_SOURCES := $(filter-out src/backend/no_gpu.c,$(LIBRARY_SOURCES)) $(wildcard cuda/*.cu cuda/*/*.cu)
LIBS := $(CUDA_LIBS) $(LIBS)

$(BUILD)/tests/%.o: FILE_FLAGS += -DHAVE_CUDA
# These hold the definitions of the pointwise steps.
$(patsubst %,$(BUILD)/cuda/kernels/%.o,pointwise shared_gradient shared_separable): FILE_FLAGS += -fmad=false

$(BUILD)/%.o: %.cu $(BUILD)/cuda/configuration
	@mkdir -p $(@D)
	$(call brief,NVCC)$(NVCC) $(NVCC_FLAGS) $(FILE_FLAGS) -MMD -MP -c $< -o $@
endif

# Rewritten only when the CUDA settings change.
$(BUILD)/internal.a: | $(BUILD)/cuda/configuration
$(call objects,$(TEST_SOURCES)): $(BUILD)/cuda/configuration
$(BUILD)/cuda/configuration: FORCE
	@mkdir -p $(@D)
	@echo '$(NVCC_FLAGS)' | cmp -s - $@ || echo '$(NVCC_FLAGS)' >$@

# A newer card compiles these builds' PTX, and so runs the code that older ones would.
OLDER_ARCHS ?= 75 80
.PHONY: older-gpu-test
older-gpu-test:
	for arch in $(OLDER_ARCHS); do \
		$(MAKE) BUILD=$(BUILD)-$$arch CUDA_ARCHS=$$arch ONLY='gpu backends filters random_filters streaming' test || exit; \
	done
