/* What the fuzz targets share. Besides running under the sanitizers, they abort on a broken promise. */
#pragma once

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "codec/format.h"
#include "codec/holes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { FUZZ_MEMORY = 1 << 22, PIPE_CAPACITY = 16384, MOST_FRAMES = 100 };

#define REQUIRE(condition)                                                                                   \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

static inline void require_one_line(const Error *error) {
    REQUIRE(error->status == IMGCONV_FAILED && strstr(error->message, ": ") &&
            !strpbrk(error->message, "\r\n"));
}

static inline bool is_read_by(const Decoder *decoder, const uint8_t *data, size_t size) {
    Input input = input_view(data, size);
    const FileFormat *format = format_of_content(&input, "fuzz", NULL);
    return format && format->decoder == decoder;
}

typedef struct {
    char path[32];
    int descriptor;
} Source;

static inline Source source_open(const uint8_t *data, size_t size, bool piped) {
    int ends[2];
    if (piped && size <= PIPE_CAPACITY) {
        REQUIRE(pipe(ends) == 0);
    } else {
        ends[0] = memfd_create("fuzz", 0);
        ends[1] = dup(ends[0]);
    }
    REQUIRE(write(ends[1], data, size) == (ssize_t)size && close(ends[1]) == 0);
    Source source = {.descriptor = ends[0]};
    snprintf(source.path, sizeof source.path, "/dev/fd/%d", ends[0]);
    return source;
}

static inline bool read_frame(Reader *reader, Error *error) {
    if (image_bytes(&reader_info(reader)->format) > FUZZ_MEMORY) {
        error_set(error, IMGCONV_FAILED, "fuzz: too large to be worth the time");
        return false;
    }
    Holes holes;
    bool ok = holes_open(&holes, reader, &(HoleOptions){.expects_nan = true, .alpha_may_hide = true}, error);
    if (!ok) {
        error_prefix(error, "fuzz");
    }
    const ImageFormat *format = &holes.format;
    uint8_t *row = malloc(row_bytes(format));
    REQUIRE(row);
    const int64_t limit = sample_is_float(format->type) ? 0
                          : format->maxval > 0          ? format->maxval + holes.mark_is_spare
                                                        : holes.magnitude;
    for (int y = 0; ok && y < format->height; y++) {
        ok = holes_read(&holes, &(Rows){row, row_bytes(format), y, 1}, error);
        for (size_t i = 0; ok && limit > 0 && i < row_samples(format); i++) {
            REQUIRE(llabs(load_whole(row, format->type, i)) <= limit);
        }
    }
    holes_close(&holes);
    free(row);
    return ok;
}

static inline void write_everywhere(const ImageFormat *image, const Metadata *metadata) {
    static const char *const extensions[] = {"jpg", "png", "tif", "webp", "fits", "bmp", "hdr"};
    const WriteOptions options = {.max_memory = FUZZ_MEMORY};
    for (size_t i = 0; metadata->size > 0 && i < COUNT_OF(extensions); i++) {
        const FileFormat *format = format_named(extensions[i]);
        const ImageFormat stored = format_nearest(format, image);
        Error error;
        Writer *writer = writer_open("/dev/null", format, &options, &error);
        REQUIRE(writer);
        if (stored.channels == image->channels && !writer_begin_frame(writer, &stored, metadata, &error)) {
            require_one_line(&error);
        }
        writer_close(writer);
    }
}

static inline void carry_metadata(Reader *reader) {
    Change change = {.before = reader_info(reader)->format,
                     .after = reader_info(reader)->format,
                     .left = 1,
                     .top = 2,
                     .gain = 2};
    change.after.width = change.after.height = 1;
    Error error;
    const Metadata *metadata = reader_fit_metadata(reader, &change, &error);
    if (metadata) {
        write_everywhere(&change.after, metadata);
    }
}

/* The size picks a file or a pipe, so that mutation reaches both. */
static inline void read_as_image(const uint8_t *data, size_t size) {
    const Source source = source_open(data, size, size % 2);
    Error error;
    Reader *reader = reader_open(source.path, &(ReadOptions){.max_memory = FUZZ_MEMORY}, &error);
    bool ok = reader != NULL;
    /* A compressed cube can have millions of planes. */
    int frames = 0;
    for (bool found = true; ok && found && frames++ < MOST_FRAMES;) {
        carry_metadata(reader);
        ok = read_frame(reader, &error) && reader_next_frame(reader, &found, &error);
    }
    if (!ok) {
        require_one_line(&error);
    }
    reader_close(reader);
    close(source.descriptor);
}

static inline void read_as_kernel(const uint8_t *data, size_t size) {
    const Source source = source_open(data, size, false);
    KernelData kernel;
    Error error;
    if (kernel_read_file(source.path, 0, 0, NULL, &kernel, &error)) {
        REQUIRE(kernel.width > 0 && kernel.height > 0 && kernel.divisor != 0);
        REQUIRE(kernel.anchor_x < kernel.width && kernel.anchor_y < kernel.height);
        for (int i = 0; i < kernel.width * kernel.height * MAX(kernel.outputs * kernel.inputs, 1); i++) {
            REQUIRE(isfinite(kernel.weights[i]));
        }
        free(kernel.weights);
    } else {
        require_one_line(&error);
    }
    close(source.descriptor);
}
