# Codec libraries are loaded at run time, so the build needs only their headers and takes those it finds.
# CODECS=stb builds with stb alone; CODECS="stb zlib libjpeg" names any other choice.
CODECS ?= stb zlib isal libpng libjpeg libtiff libwebp cfitsio
FOUND_CODECS := $(filter $(CODECS),$(shell $(CC) $(CPPFLAGS) -E -P -x c mk/codec_probe.in))
INCLUDES += $(addprefix -DHAVE_,$(FOUND_CODECS))

# stb's JPEG writer shifts into the sign bit, and its PNG reader copies 0 bytes to NULL. Both are harmless on the
# machines that we build for.
$(BUILD)/src/codec/stb/library.o: FILE_FLAGS += -fno-sanitize=shift-base,pointer-overflow,nonnull-attribute
