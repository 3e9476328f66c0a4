/* Deflate by zlib: on nearly every machine, and the smaller at high effort. */
#include "codec/deflate/deflate.h"

#ifdef HAVE_zlib
#define ZLIB_CONST
#include <stdlib.h>
#include <zlib.h>

#include "codec/io/library.h"

#define FUNCTIONS(X)                                                                                         \
    X(crc32_z)                                                                                               \
    X(adler32_z) X(deflateInit2_) X(deflate) X(deflateEnd) X(inflateInit2_) X(inflate) X(inflateEnd)
DEFINE_LIBRARY("zlib", "libz.so.1", FUNCTIONS, NULL);

enum { MEMORY_LEVEL = 8, GZIP_FLAG = 16 };

static uint32_t crc_of(uint32_t crc, const uint8_t *bytes, size_t size) {
    return (uint32_t)api.crc32_z(crc, bytes, size);
}

static uint32_t adler_of(uint32_t adler, const uint8_t *bytes, size_t size) {
    return (uint32_t)api.adler32_z(adler, bytes, size);
}

static bool deflate_blocks(const uint8_t *bytes, size_t size, int effort, Buffer *out, Error *error) {
    const size_t room = size + size / 4 + 1024;
    if (!buffer_reserve(out, out->size + room, error)) {
        return false;
    }
    z_stream stream = {
        .next_in = bytes, .avail_in = (uInt)size, .next_out = out->data + out->size, .avail_out = (uInt)room};
    int status = api.deflateInit2_(&stream, effort, Z_DEFLATED, -MAX_WBITS, MEMORY_LEVEL,
                                   effort == 1 ? Z_RLE : Z_FILTERED, ZLIB_VERSION, sizeof stream);
    if (status == Z_OK) {
        status = api.deflate(&stream, Z_SYNC_FLUSH);
        api.deflateEnd(&stream);
    }
    out->size += room - stream.avail_out;
    return (status == Z_OK && stream.avail_out > 0) ||
           FAIL(error, "zlib failed to compress (code %d)", status);
}

static void *inflate_open(Wrapper wrapper, Error *error) {
    const int window_bits = MAX_WBITS + (wrapper == WRAPPER_GZIP ? GZIP_FLAG : 0);
    z_stream *stream = allocate_zeroed(1, sizeof *stream, error);
    if (stream && api.inflateInit2_(stream, window_bits, ZLIB_VERSION, sizeof *stream) != Z_OK) {
        error_set(error, IMGCONV_FAILED, "out of memory");
        free(stream);
        return NULL;
    }
    return stream;
}

static bool inflate_some(void *opaque, Flow *flow) {
    z_stream *stream = opaque;
    stream->next_in = flow->in;
    stream->avail_in = (uInt)flow->in_size;
    stream->next_out = flow->out;
    stream->avail_out = (uInt)flow->out_size;
    const int status = api.inflate(stream, Z_NO_FLUSH);
    *flow = (Flow){stream->next_in, stream->avail_in, stream->next_out, stream->avail_out,
                   status == Z_STREAM_END};
    return status == Z_OK || status == Z_BUF_ERROR || flow->ended;
}

static void inflate_close(void *stream) {
    api.inflateEnd(stream);
    free(stream);
}

const Deflater *zlib_deflater(void) {
    static const Deflater deflater = {"zlib",       crc_of,       adler_of,     deflate_blocks,
                                      inflate_open, inflate_some, inflate_close};
    return library_load(&library) ? &deflater : NULL;
}
#else
const Deflater *zlib_deflater(void) {
    return NULL;
}
#endif
