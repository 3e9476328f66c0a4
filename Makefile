# make              build ./imgconv (with CUDA if nvcc is found); installs nothing
# make setup demo   install what is missing, build, and run two examples
# make setup test   the same, then run the tests; ONLY='batch api' picks some
# make wheel        a wheel with the Python package, the command and its codecs
# make install      under PREFIX (/usr/local) and DESTDIR; also uninstall, dist and deb
#
# CUDA=0 builds for the CPU only. CUDA_ARCHS=all or CUDA_ARCHS='80 90' builds for other GPUs than those here.
# SANITIZE=address,undefined and BUILD=folder give a separate checked build.
# WERROR=1 makes warnings errors. V=1 shows the commands.

ifneq ($(filter setup,$(MAKECMDGOALS)),)
include mk/setup.mk
else

BUILD ?= build
# There is no -g, since it doubles the time that the row kernels take to compile. Profiles still name the functions.
CFLAGS ?= -O2
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
DEFINES := -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64
INCLUDES := -Isrc -Icuda -I$(BUILD)/generated $(DEFINES)
# Contraction would let the compiler change float results from one machine to the next.
ALL_CFLAGS = -std=c11 -fPIC -fvisibility=hidden -ffp-contract=off -fno-math-errno -pthread \
	$(WARNINGS) $(INCLUDES) $(CPPFLAGS) $(CFLAGS)
LIBS := -pthread -ldl -lm
STRICT := $(filter 1,$(WERROR))
DIAGNOSTICS := $(if $(STRICT),-Werror) $(if $(MAKE_TERMERR),-fdiagnostics-color)
ifdef SANITIZE
# Reports need only line numbers.
override CFLAGS += -g1 -DSANITIZED -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
CUDA ?= 0
# LeakSanitizer otherwise guesses where the thread-local data of a loaded codec lies, and may crash on it.
export ASAN_OPTIONS := intercept_tls_get_addr=0:$(ASAN_OPTIONS)
endif

layer_sources = $(wildcard $(1:%=src/%/*.c) $(1:%=src/%/*/*.c))
LIBRARY_SOURCES := $(call layer_sources,core filter backend cpu codec pipeline api)
CLI_SOURCES := $(call layer_sources,cli)
TEST_SOURCES := $(wildcard tests/unit/test_*.c)
TEST_SUPPORT_SOURCES := $(filter-out $(TEST_SOURCES),$(wildcard tests/unit/*.c))
objects = $(patsubst %.c,$(BUILD)/%.o,$(1))

# Put before a command, this shows a short line in its place.
brief = $(if $(V),,@printf '  %-5s %s\n' $(1) $@ && )

# Writes quoted lines to the target unless it holds them already, so that only a change rebuilds anything.
record = mkdir -p $(@D) && { printf '%s\n' $(1) | cmp -s - $@ || printf '%s\n' $(1) >$@; }

# Ends a compiler's command. It shows the messages, and keeps any in a file beside the object.
keep_warnings = 2>$@.warnings; status=$$?; if [ -s $@.warnings ]; then cat $@.warnings >&2; else rm $@.warnings; fi; \
	exit $$status

.PHONY: all test unit-test install-test slurm-test bench-batch clean
.DELETE_ON_ERROR:
.SECONDARY:
all: imgconv

include $(filter-out mk/setup.mk,$(sort $(wildcard mk/*.mk)))

LIBRARY_OBJECTS := $(call objects,$(LIBRARY_SOURCES)) $(CUDA_OBJECTS)
TEST_PROGRAMS := $(TEST_SOURCES:%.c=$(BUILD)/%)

# New flags rebuild every C object, and new parts relink.
CONFIGURATION := $(CC) $(ALL_CFLAGS)
$(BUILD)/configuration: FORCE
	@mkdir -p $(@D)
	@echo '$(CONFIGURATION)' | cmp -s - $@ || \
		{ CC='$(CC)' CPPFLAGS='$(CPPFLAGS)' scripts/setup.sh --check && echo '$(CONFIGURATION)' >$@; }

PARTS := $(LIBRARY_OBJECTS) $(LDFLAGS) $(LIBS)
$(BUILD)/parts: FORCE
	@$(call record,'$(PARTS)')
.PHONY: FORCE

$(BUILD)/%.o: %.c $(BUILD)/configuration
	@mkdir -p $(@D)
	$(call brief,CC)$(CC) $(ALL_CFLAGS) $(FILE_FLAGS) $(DIAGNOSTICS) -MMD -MP -c $< -o $@ $(keep_warnings)

# WERROR changes no object, so it is not part of the configuration. It rebuilds only the objects that had warnings.
ifneq ($(STRICT),)
$(basename $(shell find $(BUILD) -name '*.o.warnings' 2>/dev/null)): FORCE
endif

$(BUILD)/internal.a: $(LIBRARY_OBJECTS) $(BUILD)/parts
	@rm -f $@
	$(call brief,AR)$(AR) qcs $@ $(LIBRARY_OBJECTS)

$(BUILD)/imgconv: $(call objects,$(CLI_SOURCES)) $(BUILD)/internal.a
	$(call brief,LINK)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@

imgconv: $(BUILD)/imgconv FORCE
	@cmp -s $< $@ || cp -f $< $@

$(BUILD)/tests/support.a: $(call objects,$(TEST_SUPPORT_SOURCES))
	@mkdir -p $(@D) && rm -f $@
	$(call brief,AR)$(AR) qcs $@ $^

$(BUILD)/tests/unit/test_%: $(BUILD)/tests/unit/test_%.o $(BUILD)/tests/support.a $(BUILD)/internal.a
	$(call brief,LINK)$(CC) $(CFLAGS) $(LDFLAGS) $(WRAPPED:%=-Wl,--wrap=%) $^ $(LIBS) -o $@

$(BUILD)/tests/unit/test_host: WRAPPED := malloc calloc realloc posix_memalign

test: $(BUILD)/imgconv $(TEST_PROGRAMS)
	IMGCONV=$(BUILD)/imgconv python3 tests/run.py $(TEST_PROGRAMS)

unit-test: $(TEST_PROGRAMS)
	python3 tests/run.py --no-cli $(TEST_PROGRAMS)

install-test: installable
	BUILD=$(BUILD) MAKEFLAGS= python3 tests/run.py --no-cli $(wildcard tests/install/test_*.py)

slurm-test: $(BUILD)/imgconv
	IMGCONV=$< tests/slurm/with_slurm.sh python3 tests/run.py --no-cli tests/slurm/test_slurm.py

bench-batch: $(BUILD)/imgconv
	@IMGCONV=$< $(PYTHON) scripts/bench/cpu.py batch

clean:
	rm -rf $(BUILD) imgconv

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)

endif
