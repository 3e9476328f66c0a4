# The files in filters/ are compiled in, as {"name", "text"} initialisers.
KERNEL_FILES := $(sort $(wildcard filters/*.txt))

$(BUILD)/generated/builtin_kernels.inc: $(KERNEL_FILES) filters
	@mkdir -p $(@D)
	@for file in $(KERNEL_FILES); do \
		echo "{\"$$(basename $$file .txt)\"," && sed 's/[\\"]/\\&/g; s/.*/"&\\n"/' $$file && echo '},'; \
	done >$@

$(BUILD)/src/filter/kernel.o: $(BUILD)/generated/builtin_kernels.inc
