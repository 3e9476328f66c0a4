# A file's suffix names its instruction set. Only that file gets the flags, so the binary runs on any CPU.
MACHINE := $(shell $(CC) -dumpmachine)
AVX2_FLAGS := -mavx2 -mfma
AVX512_FLAGS := $(AVX2_FLAGS) -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni

CPU_SETS := portable $(if $(filter x86_64-%,$(MACHINE)),avx2 avx512) $(if $(filter aarch64-%,$(MACHINE)),neon)
LIBRARY_SOURCES := $(filter-out $(patsubst %,\%_%.c,$(filter-out $(CPU_SETS),avx2 avx512 neon)),$(LIBRARY_SOURCES))

$(BUILD)/%_avx2.o: FILE_FLAGS += $(AVX2_FLAGS)
$(BUILD)/%_avx512.o: FILE_FLAGS += $(AVX512_FLAGS)
