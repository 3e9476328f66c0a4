/* The segments of a JPEG that come before its first scan. */
#include "codec/cmyk.h"
#include "codec/jpeg/jpeg_codec.h"

enum { TABLES = 4, MAX_BLOCKS_IN_UNIT = 10, SEGMENT_HEAD = 4 };

typedef struct {
    uint16_t tables[TABLES][64];
    uint8_t table_of[3];
    JpegParts parts;
    Buffer needed; /* by the decoder */
} Segments;

/* Tables are stored along the antidiagonals, turning at each edge. */
static void take_tables(Segments *segments, const uint8_t *data, size_t size) {
    for (size_t at = 0; at < size;) {
        const size_t value_size = data[at] >> 4 ? 2 : 1;
        uint16_t *table = segments->tables[data[at++] % TABLES];
        if (size - at < 64 * value_size) {
            return;
        }
        for (int diagonal = 0; diagonal < 15; diagonal++) {
            for (int i = MAX(diagonal - 7, 0); i <= MIN(diagonal, 7); i++, at += value_size) {
                const int y = diagonal % 2 ? i : diagonal - i;
                table[8 * y + diagonal - y] = (uint16_t)load_big(data + at, value_size);
            }
        }
    }
}

static bool take_frame(Reader *reader, Segments *segments, const uint8_t *data, size_t size, Error *error) {
    Metadata *metadata = &reader->info.metadata;
    const size_t components = size >= 6 ? data[5] : 0;
    if (components == 0 || size < 6 + 3 * components || reader->info.format.width > 0) {
        return FAIL(error, "the JPEG's frame header is damaged");
    }
    if (data[0] != 8 || components == 2 || components > 4) {
        return FAIL(error, "JPEG with %zu components of %d bits is not supported", components, data[0]);
    }
    const bool converts = components == 4 && !(reader->options.ink_channels >= 4 && libjpeg_decoder());
    metadata->colours = (int)components - converts;
    metadata->has_new_values = converts;
    if (converts) {
        READER_NOTE(reader, CMYK_CONVERSION);
    }
    int blocks = 0;
    for (size_t c = 0; c < MIN(components, 3); c++) {
        const uint8_t *component = data + 6 + 3 * c;
        metadata->jpeg_sampling[c][0] = component[1] >> 4;
        metadata->jpeg_sampling[c][1] = component[1] & 15;
        segments->table_of[c] = component[2] % TABLES;
        blocks += (component[1] >> 4) * (component[1] & 15);
    }
    /* Settings that one interleaved YCbCr or grey scan cannot repeat are not kept. */
    metadata->jpeg_components =
        components == 1 || (components == 3 && blocks <= MAX_BLOCKS_IN_UNIT) ? (int)components : 0;
    return reader_set_picture(reader, load_big(data + 3, 2), load_big(data + 1, 2), metadata->colours,
                              IMGCONV_U8, false, error);
}

static bool take_segment(Reader *reader, Segments *segments, const uint8_t *segment, size_t size,
                         Error *error) {
    const int marker = segment[1];
    const uint8_t *data = segment + SEGMENT_HEAD;
    if (((marker >= APP0 && marker <= APP15) || marker == COM) &&
        !jpeg_take_metadata(reader, &segments->parts, marker, data, size - SEGMENT_HEAD)) {
        return true;
    }
    if (marker == DQT) {
        take_tables(segments, data, size - SEGMENT_HEAD);
    }
    const bool is_frame = marker >= SOF0 && marker <= SOF15 && marker != DHT && marker != DAC;
    return (!is_frame || take_frame(reader, segments, data, size - SEGMENT_HEAD, error)) &&
           reader_check_memory(reader, segments->needed.size + size, error) &&
           buffer_append(&segments->needed, segment, size, error);
}

/* Moves to the next marker that starts a segment or ends the image, past scans and the padding that is common
 * between segments. */
static bool find_marker(Input *input, const uint8_t **at, Error *error) {
    for (; input_peek(input, 2, at) >= 2; input_advance(input, 1)) {
        const int marker = (*at)[1];
        if (**at == 0xff && marker != 0xff && marker != 0 && (marker < RST0 || marker > RST7)) {
            return true;
        }
    }
    return FAIL_TRUNCATED(error);
}

static bool peek_segment(Input *input, const uint8_t **segment, size_t *size, Error *error) {
    if (input_peek(input, SEGMENT_HEAD, segment) < SEGMENT_HEAD) {
        return FAIL_TRUNCATED(error);
    }
    *size = 2 + load_big(*segment + 2, 2);
    if (*size < SEGMENT_HEAD || (*segment)[1] == EOI) {
        return FAIL(error, "the JPEG is damaged at byte %llu", (unsigned long long)input_position(input));
    }
    return input_peek(input, *size, segment) >= *size || FAIL_TRUNCATED(error);
}

static bool read_to_scan(Reader *reader, Segments *segments, Error *error) {
    Input *input = &reader->input;
    input_advance(input, 2);
    const uint8_t *segment;
    for (size_t size; find_marker(input, &segment, error); input_advance(input, size)) {
        if (segment[1] == SOS) {
            return reader->info.format.width > 0 || FAIL(error, "the JPEG has no frame header");
        }
        if (!peek_segment(input, &segment, &size, error) ||
            !take_segment(reader, segments, segment, size, error)) {
            return false;
        }
    }
    return false;
}

bool jpeg_read_segments(Reader *reader, Error *error) {
    Metadata *metadata = &reader->info.metadata;
    Segments segments = {0};
    const bool ok = buffer_append(&segments.needed, "\xff\xd8", 2, error) &&
                    read_to_scan(reader, &segments, error) &&
                    input_put_before(&reader->input, &segments.needed, error);
    buffer_free(&segments.needed);
    jpeg_join_parts(metadata, &segments.parts);
    for (int c = 0; c < metadata->jpeg_components; c++) {
        memcpy(metadata->jpeg_tables[c], segments.tables[segments.table_of[c]],
               sizeof metadata->jpeg_tables[c]);
        if (metadata->jpeg_tables[c][0] == 0) { /* it comes with a later scan */
            metadata->jpeg_components = 0;
        }
    }
    metadata->is_lossy = true;
    return ok;
}

/* stb overruns its arrays on a Huffman table of more than 256 codes. */
static bool huffman_tables_fit(const uint8_t *data, size_t size) {
    enum { HEAD = 17, MOST_CODES = 256 };
    size_t at = 0;
    while (at + HEAD <= size) {
        size_t codes = 0;
        for (size_t length = 1; length < HEAD; length++) {
            codes += data[at + length];
        }
        if (codes > MOST_CODES) {
            return false;
        }
        at += HEAD + codes;
    }
    return at == size;
}

bool jpeg_skip(Input *input, Error *error) {
    const uint8_t *segment;
    for (size_t size; find_marker(input, &segment, error); input_advance(input, size)) {
        size = 2;
        if (segment[1] == EOI) {
            input_advance(input, size);
            return true;
        }
        if (segment[1] != SOI && !peek_segment(input, &segment, &size, error)) {
            return false;
        }
        if (segment[1] == DHT && !huffman_tables_fit(segment + SEGMENT_HEAD, size - SEGMENT_HEAD)) {
            return FAIL(error, "the JPEG has a damaged Huffman table");
        }
    }
    return false;
}
