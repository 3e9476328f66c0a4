# A file's suffix names its instruction set. Only that file gets the flags, so the binary runs on any CPU.
MACHINE := $(shell $(CC) -dumpmachine)
AVX2_FLAGS := -mavx2 -mfma -mf16c
AVX512_FLAGS := $(AVX2_FLAGS) -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni

# CPU_SETS='portable avx2' leaves out the other sets. Every build has the portable one.
MACHINE_SETS := $(if $(filter x86_64-%,$(MACHINE)),avx2 avx512) $(if $(filter aarch64-%,$(MACHINE)),neon)
BUILT_SETS := $(filter $(or $(CPU_SETS),%),$(MACHINE_SETS))
LIBRARY_SOURCES := $(filter-out $(patsubst %,\%_%.c,$(filter-out $(BUILT_SETS),avx2 avx512 neon)),$(LIBRARY_SOURCES))
INCLUDES += $(addprefix -DHAVE_,$(BUILT_SETS))

$(BUILD)/%_avx2.o: FILE_FLAGS += $(AVX2_FLAGS)
$(BUILD)/%_avx512.o: FILE_FLAGS += $(AVX512_FLAGS)
# Nothing reads the floating-point flags. Knowing that, GCC moves conversions and divisions out of the kernels' loops.
$(BUILD)/src/cpu/isa/%.o: FILE_FLAGS += -fno-trapping-math
