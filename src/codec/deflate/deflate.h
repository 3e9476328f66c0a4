/* Deflate and its checksums, from the fastest library present: ISA-L, then zlib, then stb. */
#pragma once

#include "core/memory.h"

enum { DEFAULT_EFFORT = 2, MAX_DEFLATE_RATIO = 1032 };

/* What compressing takes: the libraries' tables, and copies of the data. Those are the prepared bytes, and
 * room for two tries that is itself copied as it grows. */
enum { DEFLATE_TABLE_BYTES = 768 << 10, DEFLATE_COPIES = 4 };

static inline int deflate_effort(int compression) {
    return compression < 0 ? DEFAULT_EFFORT : compression;
}

typedef struct {
    const uint8_t *in;
    size_t in_size;
    uint8_t *out;
    size_t out_size;
    bool ended; /* the stream is complete and its checksum is right */
} Flow;

/* The header and the checksum around a deflated stream. */
typedef enum { WRAPPER_ZLIB, WRAPPER_GZIP } Wrapper;

typedef struct {
    const char *name;
    uint32_t (*crc)(uint32_t crc, const uint8_t *bytes, size_t size);
    uint32_t (*adler)(uint32_t adler, const uint8_t *bytes, size_t size);
    /* Appends whole blocks, none of them final, so that pieces can be joined. `size` is below 2^31. */
    bool (*deflate)(const uint8_t *bytes, size_t size, int effort, Buffer *out, Error *error);
    void *(*inflate_open)(Wrapper wrapper, Error *error);
    /* Moves as much of a stream as it can and updates `flow`. False if the stream is damaged. */
    bool (*inflate)(void *stream, Flow *flow);
    void (*inflate_close)(void *stream);
} Deflater;

/* Each is NULL if its library is missing. */
const Deflater *isal_deflater(void);
const Deflater *zlib_deflater(void);
const Deflater *fastest_deflater(void);

const char *deflate_stand_in(void); /* as in ImageInfo */

uint32_t checksum_crc(const uint8_t *bytes, size_t size);
uint32_t checksum_join_adler(uint32_t first, uint32_t second, uint64_t second_size);

/* These put what goes around joined pieces to make them a zlib stream. See buffer_put. */
void zlib_put_start(Buffer *out);
void zlib_put_end(Buffer *out, uint32_t adler);

/* As Deflater's `deflate`, by the library that suits `effort` (0..9). Needs fastest_deflater(). */
bool deflate_piece(const uint8_t *bytes, size_t size, int effort, Buffer *out, Error *error);

/* Whole zlib streams, appended to `out`. These work with stb alone. */
bool zlib_compress(const uint8_t *bytes, size_t size, int effort, Buffer *out, Error *error);
bool zlib_expand(const uint8_t *bytes, size_t size, size_t limit, Buffer *out, Error *error);
