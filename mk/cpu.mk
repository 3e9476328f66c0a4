# A file's suffix names its instruction set. Only that file gets the flags, so the binary runs on any CPU.
MACHINE := $(shell $(CC) -dumpmachine)
AVX2_FLAGS := -mavx2 -mfma
AVX512_FLAGS := $(AVX2_FLAGS) -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni

CPU_SETS := portable $(if $(filter x86_64-%,$(MACHINE)),avx2 avx512) $(if $(filter aarch64-%,$(MACHINE)),neon)
LIBRARY_SOURCES := $(filter-out $(patsubst %,\%_%.c,$(filter-out $(CPU_SETS),avx2 avx512 neon)),$(LIBRARY_SOURCES))

$(BUILD)/%_avx2.o: FILE_FLAGS += $(AVX2_FLAGS)
$(BUILD)/%_avx512.o: FILE_FLAGS += $(AVX512_FLAGS)

# Large kernels use KISS FFT's C++ header (libkissfft-dev) where it and a C++ compiler are found; FFT=0 leaves
# it out. The little that it needs of the C++ runtime is linked statically, so start-up loads nothing more.
FFT_RUNTIME := $(shell $(CC) -print-file-name=libstdc++.a)
ifndef FFT
FFT := $(shell test -f '$(FFT_RUNTIME)' && $(CC) $(CPPFLAGS) -x c++ -E -include kissfft/kissfft.hh /dev/null \
	>/dev/null 2>&1 && echo 1)
endif

ifeq ($(FFT),1)
ALL_CFLAGS += -DHAVE_KISSFFT
LIBS += $(FFT_RUNTIME) -static-libgcc -Wl,--exclude-libs,libstdc++.a -lm
LIBRARY_SOURCES += $(CPU_SETS:%=src/cpu/isa/transform_%.cc)
TRANSFORM_FLAGS = -std=c++17 -fPIC -fvisibility=hidden -ffp-contract=fast -Wall -Wextra -Isrc $(CPPFLAGS) \
	$(CFLAGS) -O3 -DTRANSFORM=cpu_$*_transform -DVECTOR_BYTES=$(if $(filter avx512,$*),64,$(if $(filter avx2,$*),32,16))

$(CPU_SETS:%=$(BUILD)/src/cpu/isa/transform_%.o): $(BUILD)/src/cpu/isa/transform_%.o: src/cpu/isa/transform.cc \
		src/cpu/isa/transform.h $(BUILD)/configuration
	@mkdir -p $(@D)
	$(call brief,CXX)$(CC) $(TRANSFORM_FLAGS) $(FILE_FLAGS) -c $< -o $@
endif
