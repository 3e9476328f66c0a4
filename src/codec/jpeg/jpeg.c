/* The choice between libjpeg and stb, and JPEG through the latter. */
#include <math.h>
#include <stdio.h>

#include "codec/jpeg/jpeg_codec.h"
#include "codec/stb/stb.h"

enum { STB_OWN_SEGMENTS = 20 }; /* its SOI and JFIF, in bytes */

enum { HUFFMAN_HEAD = 17, MAX_HUFFMAN_CODES = 256 };

/* The standard's luminance table, which is quality 50, adds up to this. */
#define STANDARD_TABLE_SUM 3688.0

static const char stand_in[] = "stb for libjpeg";

bool jpeg_recognises(const uint8_t *head, size_t size) {
    return BEGINS_WITH(head, size, "\xff\xd8\xff");
}

/* stb overruns its arrays on a Huffman table of more than 256 codes. */
static bool huffman_tables_fit(const uint8_t *data, size_t size) {
    size_t at = 0;
    while (at + HUFFMAN_HEAD <= size) {
        size_t codes = 0;
        for (size_t length = 1; length < HUFFMAN_HEAD; length++) {
            codes += data[at + length];
        }
        if (codes > MAX_HUFFMAN_CODES) {
            return false;
        }
        at += HUFFMAN_HEAD + codes;
    }
    return at == size;
}

/* Walks the segments and the scans between them, to the end marker. */
static bool vet_for_stb(const Buffer *file, Error *error) {
    for (size_t at = 2; at + 2 <= file->size;) {
        const uint8_t *marker = file->data + at;
        if (marker[0] != 0xff || marker[1] == 0 || marker[1] == 0xff ||
            (marker[1] >= RST0 && marker[1] <= RST7)) {
            at++;
            continue;
        }
        if (marker[1] == EOI) {
            return true;
        }
        const size_t size = at + 4 <= file->size ? load_big(marker + 2, 2) : 2;
        at += 2 + size;
        if (at <= file->size &&
            (size < 2 || (marker[1] == DHT && !huffman_tables_fit(marker + 4, size - 2)))) {
            return FAIL(error, "the JPEG is damaged at byte %zu", at - 2 - size);
        }
    }
    return FAIL_TRUNCATED(error);
}

static bool open_jpeg(Reader *reader, Error *error) {
    if (!jpeg_read_segments(reader, error)) {
        return false;
    }
    if (libjpeg_decoder()) {
        return reader_use(reader, libjpeg_decoder(), error);
    }
    reader->info.stand_in = stand_in;
    const Buffer *file = &reader->input.window;
    return input_load(&reader->input, reader->options.max_memory, error) && vet_for_stb(file, error) &&
           stb_decode(reader, file->data, file->size, error);
}

const Decoder jpeg_decoder = {.open = open_jpeg};

/* stb takes no tables, so the input's are matched by the quality that scales the standard one to their size.
 */
static int nearest_quality(const uint16_t table[64]) {
    double percent = 0;
    for (int i = 0; i < 64; i++) {
        percent += 100 * table[i] / STANDARD_TABLE_SUM;
    }
    return (int)MAX(lround(percent <= 100 ? 100 - percent / 2 : 5000 / percent), 1);
}

static bool begin(Writer *writer, const Metadata *metadata, Error *error) {
    if (!jpeg_write_segments(writer, metadata, error)) {
        return false;
    }
    if (libjpeg_encoder()) {
        return writer_use(writer, libjpeg_encoder(), metadata, error);
    }
    writer->stand_in = stand_in;
    int *quality = writer->state;
    *quality = writer->options.quality > 0     ? writer->options.quality
               : metadata->jpeg_components > 0 ? nearest_quality(metadata->jpeg_tables[0])
                                               : DEFAULT_JPEG_QUALITY;
    return stb_begin(writer, metadata, error);
}

static bool end(Writer *writer, Error *error) {
    return stb_encode(writer, *(const int *)writer->state, STB_OWN_SEGMENTS, error);
}

const Encoder jpeg_encoder = {.state_size = sizeof(int), .begin = begin, .end = end};

void jpeg_describe(char *text, size_t size) {
    snprintf(text, size, "%s", libjpeg_decoder() ? "libjpeg" : stb_description());
}
