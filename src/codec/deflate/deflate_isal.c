/* Deflate by Intel's ISA-L: several times as fast as zlib, and about as small on photographs. */
#include "codec/deflate/deflate.h"

#ifdef HAVE_isal
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <stdlib.h>

#include "codec/io/library.h"

#define FUNCTIONS(X)                                                                                         \
    X(crc32_gzip_refl)                                                                                       \
    X(isal_adler32)                                                                                          \
    X(isal_deflate_init) X(isal_deflate) X(isal_inflate_init) X(isal_inflate)
DEFINE_LIBRARY("isal", "libisal.so.2", FUNCTIONS, NULL);

static uint32_t crc_of(uint32_t crc, const uint8_t *bytes, size_t size) {
    return api.crc32_gzip_refl(crc, bytes, size);
}

static uint32_t adler_of(uint32_t adler, const uint8_t *bytes, size_t size) {
    return api.isal_adler32(adler, bytes, size);
}

/* When its assembly loop starts a stream, ISA-L's output varies a little with the stream's address. A few
 * bytes flushed first go through its C code instead, and the file is the same on every run. */
enum { LEAD_IN = 8 };

typedef struct {
    struct isal_zstream stream;
    uint8_t tables[ISAL_DEF_LVL1_DEFAULT];
} Compressor;

static bool deflate_blocks(const uint8_t *bytes, size_t size, int effort, Buffer *out, Error *error) {
    (void)effort;
    const size_t room = size + size / 8 + 1024;
    Compressor *compressor =
        buffer_reserve(out, out->size + room, error) ? allocate_briefly(1, sizeof *compressor, error) : NULL;
    if (!compressor) {
        return false;
    }
    struct isal_zstream *stream = &compressor->stream;
    api.isal_deflate_init(stream);
    stream->level = 1; /* its higher levels gain next to nothing on images */
    stream->level_buf = compressor->tables;
    stream->level_buf_size = sizeof compressor->tables;
    stream->flush = SYNC_FLUSH;
    stream->next_in = (uint8_t *)bytes;

    stream->next_out = out->data + out->size;
    stream->avail_out = (uint32_t)room;
    stream->avail_in = (uint32_t)MIN(size, LEAD_IN);
    int status = api.isal_deflate(stream);
    if (status == COMP_OK && size > LEAD_IN) {
        stream->avail_in += (uint32_t)(size - LEAD_IN);
        status = api.isal_deflate(stream);
    }
    const bool ok = status == COMP_OK && stream->avail_in == 0 && stream->avail_out > 0;
    out->size += room - stream->avail_out;
    free(compressor);
    return ok || FAIL(error, "ISA-L failed to compress (code %d)", status);
}

static void *inflate_open(Wrapper wrapper, Error *error) {
    struct inflate_state *stream = allocate_briefly(1, sizeof *stream, error);
    if (stream) {
        api.isal_inflate_init(stream);
        stream->crc_flag = wrapper == WRAPPER_GZIP ? ISAL_GZIP : ISAL_ZLIB;
    }
    return stream;
}

static bool inflate_some(void *opaque, Flow *flow) {
    struct inflate_state *stream = opaque;
    stream->next_in = (uint8_t *)flow->in;
    stream->avail_in = (uint32_t)flow->in_size;
    stream->next_out = flow->out;
    stream->avail_out = (uint32_t)flow->out_size;
    const bool ok = api.isal_inflate(stream) == ISAL_DECOMP_OK;
    *flow = (Flow){stream->next_in, stream->avail_in, stream->next_out, stream->avail_out,
                   ok && stream->block_state == ISAL_BLOCK_FINISH};
    return ok;
}

const Deflater *isal_deflater(void) {
    static const Deflater deflater = {"ISA-L",      crc_of,       adler_of, deflate_blocks,
                                      inflate_open, inflate_some, free};
    return library_load(&library) ? &deflater : NULL;
}
#else
const Deflater *isal_deflater(void) {
    return NULL;
}
#endif
