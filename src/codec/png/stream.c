/* PNG of 8 or 16 bits with no palette, tRNS or interlacing, a row at a time. Their CRCs and Adler sum are
 * checked. */
#include <stdlib.h>

#include "codec/deflate/deflate.h"
#include "codec/png/png_codec.h"

/* Inflating in large pieces spares the library most of the copying of its window. */
enum { PIECE_BYTES = 256 << 10 };

typedef struct {
    const Deflater *deflater;
    void *stream;
    bool stream_ended;
    uint8_t chunk[PNG_CHUNK_HEAD]; /* the current one */
    size_t chunk_left;
    uint32_t crc;
    uint8_t *memory, *row, *above, *filtered;
    size_t filtered_capacity, filtered_size, filtered_used;
} PngStream;

static bool begin_chunk(Input *input, PngStream *png, Error *error) {
    if (!input_read(input, png->chunk, PNG_CHUNK_HEAD, error) || !png_check_chunk_head(png->chunk, error)) {
        return false;
    }
    png->chunk_left = load_big(png->chunk, 4);
    png->crc = png->deflater->crc(0, png->chunk + 4, 4);
    return true;
}

static size_t peek_data(Input *input, const PngStream *png, const uint8_t **bytes) {
    const size_t available = input_peek(input, 1, bytes);
    return MIN(available, png->chunk_left);
}

static void take_data(Input *input, PngStream *png, const uint8_t *bytes, size_t count) {
    png->crc = png->deflater->crc(png->crc, bytes, count);
    png->chunk_left -= count;
    input_advance(input, count);
}

static bool end_chunk(Input *input, PngStream *png, Error *error) {
    const uint8_t *bytes;
    for (size_t count; png->chunk_left > 0 && (count = peek_data(input, png, &bytes)) > 0;) {
        take_data(input, png, bytes, count);
    }
    uint8_t stored[PNG_CHUNK_CRC];
    return input_read(input, stored, sizeof stored, error) &&
           (png_is_ancillary(png->chunk) || png_check_crc(png->chunk, png->crc, stored, error));
}

static bool skip_to_chunk(Reader *reader, const char *name, Error *error) {
    Input *input = &reader->input;
    PngStream *png = reader->state;
    while (!png_chunk_is(png->chunk, name)) {
        png_pass_late_chunk(reader, png->chunk);
        if (!end_chunk(input, png, error) || !begin_chunk(input, png, error)) {
            return false;
        }
    }
    return true;
}

/* Fills png->filtered up to `size` bytes, or to the end of the stream. */
static bool inflate_piece(Input *input, PngStream *png, size_t size, Error *error) {
    Flow flow = {.out = png->filtered, .out_size = size, .ended = png->stream_ended};
    while (flow.out_size > 0 && !flow.ended) {
        const uint8_t *bytes;
        const size_t available = peek_data(input, png, &bytes), room = flow.out_size;
        flow.in = bytes;
        flow.in_size = available;
        if (!png->deflater->inflate(png->stream, &flow)) {
            /* If the chunk has a bad CRC, report that: it is the cause of this failure. */
            return end_chunk(input, png, error) &&
                   FAIL(error, "the PNG is damaged: its pixels do not decompress or fail their checksum");
        }
        take_data(input, png, bytes, available - MIN(available, flow.in_size));
        if (available > 0 || flow.out_size < room || flow.ended) {
            continue;
        }
        if (!end_chunk(input, png, error) || !begin_chunk(input, png, error)) {
            return false;
        }
        if (!png_chunk_is(png->chunk, "IDAT")) {
            return FAIL(error, "the PNG is damaged: its pixels end early");
        }
    }
    png->stream_ended = flow.ended;
    png->filtered_size = size - flow.out_size;
    png->filtered_used = 0;
    return true;
}

static bool open_stream(Reader *reader, Error *error) {
    PngStream *png = reader->state;
    const size_t size = row_bytes(&reader->info.format), padded = size + (size_t)2 * PNG_ROW_MARGIN;
    png->filtered_capacity =
        MIN(CEIL_DIV(PIECE_BYTES, size + 1), (size_t)reader->info.format.height) * (size + 1);
    const size_t needed = 2 * padded + png->filtered_capacity + PNG_ROW_MARGIN;
    png->deflater = fastest_deflater();
    png->memory = reader_claim(reader, 3 * padded, error) ? allocate_zeroed(needed, 1, error) : NULL;
    png->stream = png->memory ? png->deflater->inflate_open(WRAPPER_ZLIB, error) : NULL;
    if (!png->stream) {
        return false;
    }
    png->row = png->memory + PNG_ROW_MARGIN;
    png->above = png->row + padded;
    png->filtered = png->memory + 2 * padded;
    input_advance(&reader->input, PNG_SIGNATURE_SIZE);
    return begin_chunk(&reader->input, png, error) && skip_to_chunk(reader, "IDAT", error);
}

static bool read_rows(Reader *reader, const Rows *rows, Error *error) {
    PngStream *png = reader->state;
    const ImageFormat *format = &reader->info.format;
    const size_t size = row_bytes(format);
    for (int y = 0; y < rows->count; y++) {
        if (png->filtered_used == png->filtered_size &&
            !inflate_piece(&reader->input, png, png->filtered_capacity, error)) {
            return false;
        }
        const uint8_t *filtered = png->filtered + png->filtered_used;
        png->filtered_used += size + 1;
        if (png->filtered_used > png->filtered_size || filtered[0] > FILTER_PAETH) {
            return FAIL(error, "the PNG is damaged in row %d", rows->first + y + 1);
        }
        uint8_t *row = png->row;
        png_unfilter(filtered[0], row, filtered + 1, png->above, size, size / (size_t)format->width);
        copy_in_order(rows->data + (size_t)y * rows->stride, row, row_samples(format),
                      sample_size(format->type), true);
        png->row = png->above;
        png->above = row;
    }
    return true;
}

static bool finish(Reader *reader, Error *error) {
    PngStream *png = reader->state;
    while (!png->stream_ended) { /* like libpng, pass over surplus pixels */
        if (!inflate_piece(&reader->input, png, png->filtered_capacity, error)) {
            return false;
        }
    }
    return skip_to_chunk(reader, "IEND", error) && end_chunk(&reader->input, png, error);
}

static void close_stream(Reader *reader) {
    PngStream *png = reader->state;
    if (png->stream) {
        png->deflater->inflate_close(png->stream);
    }
    free(png->memory);
}

const Decoder png_stream_decoder = {.state_size = sizeof(PngStream),
                                    .open = open_stream,
                                    .read = read_rows,
                                    .finish = finish,
                                    .close = close_stream};
