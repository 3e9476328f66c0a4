/* Bytes to a file that appears whole or not at all, or straight to a pipe or device. */
#pragma once

#include "codec/io/temporary.h"
#include "core/memory.h"

typedef struct Output {
    int descriptor;
    Temporary *temporary; /* NULL when writing directly */
    char *target;         /* what the temporary file will replace, with links followed */
    uint64_t size;
    bool replaces; /* a file that is there already */
    /* If set, output_write hands its bytes to this, which writes others in their place
     * with output_write_at. */
    bool (*compress)(const struct Output *output, const uint8_t *bytes, size_t count, Error *error);
    void *compressor;
} Output;

/* "-" is standard output. Close the output even when this fails. */
bool output_open(Output *output, const char *path, Error *error);
bool output_write(Output *output, const void *bytes, size_t count, Error *error);

/* Writes what buffer_put has gathered, unless that ran out of memory, and frees it. */
bool output_write_parts(Output *output, Buffer *parts, Error *error);

bool output_commit(Output *output, Error *error);
void output_close(Output *output);

/* Whether output_open would write to `path` directly, so that nothing written could be taken back. */
bool output_is_direct(const char *path);

static inline bool output_is_seekable(const Output *output) {
    return output->temporary && !output->compress;
}

/* For seekable outputs: adds `count` bytes to the end, for output_write_at to fill from any thread. With
 * `reserve` it may set their disk space aside now. */
bool output_extend(Output *output, uint64_t count, bool reserve, Error *error);
bool output_write_at(const Output *output, uint64_t position, const void *bytes, size_t count, Error *error);
