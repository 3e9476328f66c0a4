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

# A wheel or a deb goes to other machines, so it gets every generation. The makes that it starts inherit this.
# So do those of install-test, which makes a deb among other things and then compiles the GPU code only once.
ifneq ($(filter wheel wheel-test deb install-test,$(MAKECMDGOALS)),)
export IMGCONV_PACKAGE := 1
endif

ifeq ($(CUDA),0)
LIBRARY_SOURCES := $(filter-out src/backend/gpu%,$(LIBRARY_SOURCES))
else
CUDA_ROOT := $(realpath $(dir $(realpath $(shell command -v $(NVCC))))..)
ARCHS := $(shell scripts/cuda_archs.sh $(NVCC) $(if $(IMGCONV_PACKAGE),all,$(CUDA_ARCHS)))
ifeq ($(ARCHS),)
# The oldest generation that has the tensor cores which the fastest kernels use.
ARCHS := 80
ARCHS_NOTE := No usable GPU found: building for compute capability 8.0, with PTX for later cards (CUDA_ARCHS=all builds for all).
endif
# The driver compiles PTX for a card that takes none of the machine code: one that is newer than the build, one
# between two of its generations, and Jetson Xavier (70) and Orin (80).
PTX_ARCHS := $(sort $(firstword $(ARCHS)) $(lastword $(ARCHS)) $(filter 70 80,$(ARCHS)))
# nvcc reads <cmath> three times for each file. Defining this include guard leaves out C++17's Bessel functions and
# their kin, which nothing here uses and which take a third of a small file's time.
LEAN_CMATH := -D_GLIBCXX_BITS_SPECFUN_H
# -O2 is for the host code alone; kernels are always fully optimised.
NVCC_FLAGS := -std=c++17 -O2 -Xfatbin=-compress-all -Wno-deprecated-gpu-targets -Isrc -Icuda $(DEFINES) $(LEAN_CMATH) \
	$(foreach arch,$(ARCHS),-gencode=arch=compute_$(arch),code=sm_$(arch)) \
	$(foreach arch,$(PTX_ARCHS),-gencode=arch=compute_$(arch),code=compute_$(arch)) \
	-Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics,-Wall,-Wextra $(NVCCFLAGS)
CUDA_LIBS := $(addprefix -L,$(wildcard $(CUDA_ROOT)/lib64 $(CUDA_ROOT)/lib)) -lcudart_static -lrt
LIBRARY_SOURCES := $(filter-out src/backend/no_gpu.c,$(LIBRARY_SOURCES))
LIBS := $(CUDA_LIBS) $(LIBS)

# Each choice of generations has a folder of its own, so going back to an earlier choice only relinks.
CUDA_BUILD := $(BUILD)/cuda-$(shell echo $(ARCHS) | tr ' ' -)
# nvcc spends a second on its own headers for each file. So the small files of each folder but kernels/ are compiled
# as one, through a file that includes them all.
CUDA_FOLDERS := $(filter-out kernels,$(patsubst cuda/%/,%,$(sort $(dir $(wildcard cuda/*/*.cu)))))
CUDA_OBJECTS := $(patsubst cuda/%.cu,$(CUDA_BUILD)/%.o,$(wildcard cuda/*.cu cuda/kernels/*.cu)) \
	$(CUDA_FOLDERS:%=$(CUDA_BUILD)/%.o)

$(BUILD)/tests/%.o: FILE_FLAGS += -DHAVE_CUDA
$(BUILD)/tests/unit/test_backends $(BUILD)/tests/unit/test_plan_kinds: WRAPPED := \
	__cudaRegisterFunction cudaLaunchKernel cudaLaunchKernelExC __cudaGetKernel
# These hold the definitions of the loads, the endings and a Gaussian's weights.
$(patsubst %,$(CUDA_BUILD)/kernels/%.o,family load_and_end shared_gradient shared_separable): FILE_FLAGS += -fmad=false

compile_cuda = $(call brief,NVCC)$(NVCC) $(NVCC_FLAGS) $(FILE_FLAGS) $(if $(STRICT),-Werror=all-warnings -Xcompiler=-Werror) \
	-MMD -MP -c $< -o $@ $(keep_warnings)

$(CUDA_BUILD)/%.o: cuda/%.cu $(CUDA_BUILD)/configuration
	@mkdir -p $(@D)
	$(compile_cuda)

$(CUDA_FOLDERS:%=$(CUDA_BUILD)/%.o): %.o: %.cu $(CUDA_BUILD)/configuration
	$(compile_cuda)

$(CUDA_FOLDERS:%=$(CUDA_BUILD)/%.cu): $(CUDA_BUILD)/%.cu: FORCE
	@$(call record,$(foreach file,$(sort $(wildcard cuda/$*/*.cu)),'#include "$(file:cuda/%=%)"'))

$(CUDA_BUILD)/configuration: FORCE
	@$(call record,'$(NVCC_FLAGS)')

# The note is shown whenever the products are about to be linked with this choice, and not on every call.
$(CUDA_BUILD)/configuration: | $(BUILD)/cuda-archs
$(BUILD)/cuda-archs: FORCE
	@$(if $(ARCHS_NOTE),echo '$(ARCHS)' | cmp -s - $@ || echo '$(ARCHS_NOTE)')
	@$(call record,'$(ARCHS)')
endif

.PHONY: cuda-objects
cuda-objects: $(CUDA_OBJECTS)

# The tests are compiled with or without HAVE_CUDA.
$(call objects,$(TEST_SOURCES)): $(BUILD)/has-cuda
$(BUILD)/has-cuda: FORCE
	@$(call record,'$(CUDA)')

# A newer card compiles these builds' PTX, and so runs the code that older ones would.
OLDER_ARCHS ?= 75 80
.PHONY: older-gpu-test
older-gpu-test:
	for arch in $(OLDER_ARCHS); do \
		$(MAKE) CUDA_ARCHS=$$arch ONLY='gpu backends filters random_filters streaming' test || exit; \
	done
