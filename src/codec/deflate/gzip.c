#include "codec/deflate/gzip.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "codec/deflate/deflate.h"
#include "codec/io/bytes.h"

enum { PIECE = 256 << 10 };

bool gzip_recognises(const uint8_t *head, size_t size) {
    return BEGINS_WITH(head, size, "\x1f\x8b");
}

static bool need_deflater(Error *error) {
    return fastest_deflater() || FAIL(error, "gzip needs zlib or ISA-L, and neither is there");
}

static bool open_spool(Output *spool, Error *error) {
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : "/tmp";
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.imgconv-XXXXXX", folder);
    *spool = (Output){.descriptor = mkostemp(path, O_CLOEXEC)};
    return (spool->descriptor >= 0 && unlink(path) == 0) ||
           FAIL(error, "cannot expand it into %s: %s; TMPDIR names another folder", folder, strerror(errno));
}

/* Fills `piece`, or as much of it as the stream has left. */
static bool expand_piece(Input *input, void *stream, Buffer *piece, bool *ended, Error *error) {
    Flow flow = {.out = piece->data, .out_size = PIECE};
    while (flow.out_size > 0 && !flow.ended) {
        const size_t available = input_peek(input, 1, &flow.in), room = flow.out_size;
        const size_t offered = flow.in_size = MIN(available, PIECE);
        const bool is_sound = fastest_deflater()->inflate(stream, &flow);
        input_advance(input, offered - flow.in_size);
        if (!is_sound || (flow.in_size == offered && flow.out_size == room && !flow.ended)) {
            return is_sound && offered == 0 ? FAIL_TRUNCATED(error) : FAIL(error, "its gzip data is damaged");
        }
    }
    piece->size = PIECE - flow.out_size;
    *ended = flow.ended;
    return true;
}

bool gzip_expand(Input *input, bool (*recognises)(const uint8_t *head, size_t size), const char *refusal,
                 Error *error) {
    Output spool = {.descriptor = -1};
    Buffer piece = {0};
    bool ok = need_deflater(error) && buffer_reserve(&piece, PIECE, error) && open_spool(&spool, error);
    /* Several streams may follow each other, as bgzip writes them. */
    for (const uint8_t *head; ok && input_peek(input, 2, &head) >= 2 && gzip_recognises(head, 2);) {
        void *stream = fastest_deflater()->inflate_open(WRAPPER_GZIP, error);
        ok = stream != NULL;
        for (bool ended = false; ok && !ended;) {
            ok = expand_piece(input, stream, &piece, &ended, error) &&
                 (spool.size > 0 || recognises(piece.data, piece.size) || FAIL(error, "%s", refusal)) &&
                 (output_write(&spool, piece.data, piece.size, error) ||
                  FAIL_IN(error, "its expanded copy in TMPDIR or /tmp"));
        }
        if (stream) {
            fastest_deflater()->inflate_close(stream);
        }
    }
    if (!ok) {
        buffer_free(&piece);
        output_close(&spool);
        return false;
    }
    input_close(input);
    piece.size = 0;
    *input = (Input){spool.descriptor, .seekable = true, .size = spool.size, .window = piece};
    return true;
}

static bool compress(const Output *output, const uint8_t *bytes, size_t count, Error *error) {
    Gzip *gzip = output->compressor;
    bool ok = true;
    for (size_t done = 0; ok && done < count; done += PIECE) {
        const size_t size = MIN(count - done, PIECE);
        gzip->crc = fastest_deflater()->crc(gzip->crc, bytes + done, size);
        gzip->packed.size = 0;
        ok = deflate_piece(bytes + done, size, gzip->effort, &gzip->packed, error) &&
             output_write_at(output, 0, gzip->packed.data, gzip->packed.size, error);
    }
    return ok;
}

bool gzip_begin(Gzip *gzip, Output *output, int compression, Error *error) {
    /* Deflate, with no name and no time, from Unix. */
    static const uint8_t header[] = {0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3};
    gzip->effort = deflate_effort(compression);
    output->compress = compress;
    output->compressor = gzip;
    return need_deflater(error) && output_write_at(output, 0, header, sizeof header, error);
}

bool gzip_end(const Gzip *gzip, const Output *output, Error *error) {
    uint8_t end[10] = {3, 0}; /* an empty final block, the checksum and the size */
    store_number(end + 2, 4, false, gzip->crc);
    store_number(end + 6, 4, false, output->size);
    return output_write_at(output, 0, end, sizeof end, error);
}
