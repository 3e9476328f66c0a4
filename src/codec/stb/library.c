#include "codec/stb/stb.h"

#ifdef HAVE_stb
#include <limits.h>
#include <setjmp.h>
#include <stdlib.h>

/* stb's writers use what they allocate without looking at it, so a failure has to jump out of them. */
static _Thread_local jmp_buf out_of_memory;

static inline void *resize_or_jump(void *block, size_t size) {
    void *resized = realloc(block, size);
    if (!resized) {
        free(block);
        longjmp(out_of_memory, 1);
    }
    return resized;
}

/* Static, so that a program with its own copy of stb can link the library. The analyser sees only the
 * declarations: stb's code is not ours to lint. */
#ifndef __clang_analyzer__
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#define STB_IMAGE_WRITE_IMPLEMENTATION
#else
unsigned char *stbi_zlib_compress(unsigned char *data, int size, int *compressed_size, int quality);
#endif
#pragma GCC diagnostic ignored "-Wunused-function"
/* Zeroed, because a damaged file can make stb use tables and pixels that it never filled. */
#define STBI_MALLOC(size) calloc(1, size)
#define STBI_REALLOC realloc
#define STBI_FREE free
#define STBIW_MALLOC(size) resize_or_jump(NULL, size)
#define STBIW_REALLOC resize_or_jump
#define STBIW_FREE free
#define STBI_NO_STDIO
#define STBI_NO_PSD
#define STBI_NO_PIC
#define STBI_NO_PNM
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

/* stb counts bytes in int, and needs up to this many working copies of an image. */
enum { MAX_BYTES = 1 << 30, DECODING_COPIES = 3, MAX_16_BIT_SIDE = 65535, PIECE_BYTES = 64 << 10 };

const char *stb_description(void) {
    return "stb";
}

static bool check_bytes(size_t size, Error *error) {
    return size <= MAX_BYTES ||
           FAIL(error, "%.0f MB is over the limit of 1 GiB that stb can handle", (double)size / 1e6);
}

bool stb_decode(Reader *reader, const uint8_t *file, size_t size, Error *error) {
    ImageInfo *info = &reader->info;
    const ImageFormat *format = &info->format;
    const size_t bytes = image_bytes(format);
    if (!check_bytes(MAX(bytes, size), error) ||
        !memory_check(size + DECODING_COPIES * bytes, reader->options.max_memory, error)) {
        return false;
    }
    int width, height, channels;
    if (format->type == IMGCONV_U8) {
        info->pixels = stbi_load_from_memory(file, (int)size, &width, &height, &channels, format->channels);
    } else if (format->type == IMGCONV_U16) {
        info->pixels = (uint8_t *)stbi_load_16_from_memory(file, (int)size, &width, &height, &channels,
                                                           format->channels);
    } else {
        info->pixels =
            (uint8_t *)stbi_loadf_from_memory(file, (int)size, &width, &height, &channels, format->channels);
    }
    info->access = ACCESS_RESIDENT;
    if (!info->pixels) {
        const char *reason = stbi_failure_reason();
        return FAIL(error, "the image is damaged or of a kind that stb cannot read (%s)",
                    reason ? reason : "no reason given");
    }
    return (width == format->width && height == format->height) ||
           FAIL(error, "the headers disagree about the size");
}

bool stb_begin(Writer *writer, const Metadata *metadata, Error *error) {
    (void)metadata;
    const ImageFormat *image = &writer->image;
    const bool has_16_bit_sides = !writes(writer, "hdr");
    if (has_16_bit_sides && MAX(image->width, image->height) > MAX_16_BIT_SIDE) {
        return FAIL(error, "%dx%d is over the limit of %d pixels a side for .%s", image->width, image->height,
                    MAX_16_BIT_SIDE, writer->format->extension);
    }
    return check_bytes(image_bytes(image), error) && writer_hold_pixels(writer, 0, error);
}

/* stb's callback gets a few bytes at a time and cannot fail, so this gathers them and remembers a failure. */
typedef struct {
    Output *output;
    Buffer pending;
    size_t skipped;
    bool skips_lines; /* up to an empty one */
    Error *error;
    bool ok;
} Sink;

static void flush_sink(Sink *sink) {
    sink->ok = sink->ok && output_write(sink->output, sink->pending.data, sink->pending.size, sink->error);
    sink->pending.size = 0;
}

static void write_to_sink(void *context, void *bytes, int size) {
    Sink *sink = context;
    if (sink->skips_lines) {
        const uint8_t *empty = memmem(bytes, (size_t)size, "\n\n", 2);
        sink->skipped = empty ? (size_t)(empty + 2 - (uint8_t *)bytes) : (size_t)size;
        sink->skips_lines = !empty;
    }
    const size_t skipped = MIN(sink->skipped, (size_t)size);
    sink->skipped -= skipped;
    sink->ok = sink->ok &&
               buffer_append(&sink->pending, (uint8_t *)bytes + skipped, (size_t)size - skipped, sink->error);
    if (sink->pending.size >= PIECE_BYTES) {
        flush_sink(sink);
    }
}

static bool encode_into(Sink *sink, const Writer *writer, int quality) {
    if (setjmp(out_of_memory)) {
        return FAIL(sink->error, "out of memory");
    }
    const int width = writer->image.width, height = writer->image.height, channels = writer->image.channels;
    const void *pixels = writer->pixels;
    const int written =
        writes(writer, "tga") ? stbi_write_tga_to_func(write_to_sink, sink, width, height, channels, pixels)
        : writes(writer, "hdr")
            ? stbi_write_hdr_to_func(write_to_sink, sink, width, height, channels, pixels)
            : stbi_write_jpg_to_func(write_to_sink, sink, width, height, channels, pixels, quality);
    flush_sink(sink);
    return sink->ok && (written || FAIL(sink->error, "stb failed to encode the image"));
}

bool stb_encode(Writer *writer, int quality, size_t skipped, Error *error) {
    Sink sink = {.output = &writer->output,
                 .skipped = skipped,
                 .skips_lines = writes(writer, "hdr"),
                 .error = error,
                 .ok = true};
    const bool encoded = encode_into(&sink, writer, quality);
    buffer_free(&sink.pending);
    return encoded;
}

bool stb_compress(const uint8_t *bytes, size_t size, int effort, Buffer *out, Error *error) {
    if (!check_bytes(size, error)) {
        return false;
    }
    if (setjmp(out_of_memory)) {
        return FAIL(error, "out of memory");
    }
    int compressed_size;
    uint8_t *compressed = stbi_zlib_compress((uint8_t *)bytes, (int)size, &compressed_size, 2 * effort);
    const bool ok = buffer_append(out, compressed, (size_t)compressed_size, error);
    free(compressed);
    return ok;
}

bool stb_expand(const uint8_t *bytes, size_t size, uint8_t *out, size_t *room) {
    const int used = stbi_zlib_decode_buffer((char *)out, (int)MIN(*room, INT_MAX), (const char *)bytes,
                                             (int)MIN(size, INT_MAX));
    *room -= (size_t)MAX(used, 0);
    return used >= 0;
}
#else
#pragma GCC diagnostic ignored "-Wunused-parameter"

const char *stb_description(void) {
    return "not available: this build has no stb (install libstb-dev and build again)";
}

bool stb_decode(Reader *reader, const uint8_t *file, size_t size, Error *error) {
    return FAIL(error, "this format is %s", stb_description());
}

bool stb_begin(Writer *writer, const Metadata *metadata, Error *error) {
    return FAIL(error, "this format is %s", stb_description());
}

bool stb_encode(Writer *writer, int quality, size_t skipped, Error *error) {
    return stb_begin(writer, NULL, error);
}

bool stb_compress(const uint8_t *bytes, size_t size, int effort, Buffer *out, Error *error) {
    return FAIL(error, "compression is %s", stb_description());
}

bool stb_expand(const uint8_t *bytes, size_t size, uint8_t *out, size_t *room) {
    return false;
}
#endif

bool stb_end(Writer *writer, Error *error) {
    return stb_encode(writer, 0, 0, error);
}
