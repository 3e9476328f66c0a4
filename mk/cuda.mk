# nvcc is looked for on PATH and in the usual places. cudart is linked statically and loads the driver only when
# a GPU is asked for, so one binary runs with or without one.
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard $(CUDA_HOME:%=%/bin/nvcc) /usr/local/cuda/bin/nvcc /opt/cuda/bin/nvcc))
CUDA ?= $(if $(NVCC),1,0)

ifeq ($(CUDA),0)
LIBRARY_SOURCES += cuda/absent.c
else
CUDA_ROOT := $(realpath $(dir $(realpath $(shell command -v $(NVCC))))..)
# Machine code for each current generation that this nvcc knows, and PTX of the newest for those to come.
ifndef CUDA_ARCHS
CUDA_ARCHS := $(filter $(subst compute_,,$(shell $(NVCC) --list-gpu-arch)),75 80 90 100 120)
endif
NVCC_FLAGS := -std=c++17 -O3 -lineinfo -Xfatbin=-compress-all $(INCLUDES) \
	$(foreach arch,$(CUDA_ARCHS),-gencode=arch=compute_$(arch),code=sm_$(arch)) \
	-gencode=arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS)) \
	-Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics,-Wall,-Wextra \
	$(if $(WERROR),-Werror=all-warnings -Xcompiler=-Werror) $(NVCCFLAGS)
CUDA_LIBS := $(addprefix -L,$(wildcard $(CUDA_ROOT)/lib64 $(CUDA_ROOT)/lib)) -lcudart_static -lrt
LIBRARY_SOURCES += $(wildcard cuda/*.cu)
LIBS := $(CUDA_LIBS) $(LIBS)

$(BUILD)/cuda/pointwise.o: FILE_FLAGS += -fmad=false

$(BUILD)/%.o: %.cu $(BUILD)/cuda/configuration
	$(NVCC) $(NVCC_FLAGS) $(FILE_FLAGS) -MMD -MP -c $< -o $@
endif

# Rewritten only when the CUDA settings change.
$(BUILD)/internal.a: | $(BUILD)/cuda/configuration
$(BUILD)/src/backend/program.o: $(BUILD)/cuda/configuration
$(BUILD)/cuda/configuration: FORCE
	@mkdir -p $(@D)
	@echo '$(NVCC_FLAGS)' | cmp -s - $@ || echo '$(NVCC_FLAGS)' >$@
