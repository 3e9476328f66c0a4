# make fuzz runs each libFuzzer target for FUZZ_SECONDS; make fuzz-text runs one. Needs clang.
# The corpus grows from run to run under build-fuzz/corpus, and failing inputs are left in build-fuzz.
FUZZ_SECONDS ?= 600
FUZZ_BUILD ?= build-fuzz
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_TARGETS := $(addprefix fuzz-,$(FUZZ_NAMES))

.PHONY: fuzz fuzzers $(FUZZ_TARGETS)
fuzz: $(FUZZ_TARGETS)

fuzzers:
	$(MAKE) CC=clang CUDA=0 BUILD=$(FUZZ_BUILD) SANITIZE=fuzzer-no-link,address,undefined \
		$(addprefix $(FUZZ_BUILD)/fuzz_,$(FUZZ_NAMES))

$(FUZZ_TARGETS): fuzz-%: fuzzers
	python3 tests/fuzz/make_seeds.py $* $(FUZZ_BUILD)/corpus/$*
	$(FUZZ_BUILD)/fuzz_$* -max_total_time=$(FUZZ_SECONDS) -max_len=$(if $(filter pictures,$*),12000,4096) -print_final_stats=1 \
		-artifact_prefix=$(FUZZ_BUILD)/$*- $(FUZZ_BUILD)/corpus/$*

$(BUILD)/fuzz_%: $(BUILD)/tests/fuzz/fuzz_%.o $(call objects,$(call layer_sources,core filter codec))
	$(CC) $(CFLAGS) $(LDFLAGS) -fsanitize=fuzzer $^ $(LIBS) -o $@
