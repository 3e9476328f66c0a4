/* The samples of P1 to P7 and PFM, frame after frame. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "codec/cmyk.h"
#include "codec/format.h"
#include "codec/netpbm/header.h"

typedef struct {
    NetpbmHeader header;
    ImageFormat stored; /* differs from the reader's for CMYK */
    uint64_t position;  /* of the first sample */
    size_t row_size;    /* in a raw file */
} Netpbm;

static bool is_plain(const NetpbmHeader *header) {
    return header->kind <= '3';
}

static bool fail_above_maxval(const Netpbm *netpbm, int y, Error *error) {
    return FAIL(error, "row %d has a sample above the maxval of %d", y + 1, netpbm->stored.maxval);
}

static bool read_plain_row(Reader *reader, uint8_t *row, int y, Error *error) {
    const Netpbm *netpbm = reader->state;
    const ImageFormat *format = &netpbm->stored;
    const bool is_bitmap = netpbm->header.kind == '1'; /* its digits need no space between them */
    for (size_t i = 0; i < row_samples(format); i++) {
        int c, value = 0;
        while (netpbm_is_space(c = netpbm_byte(&reader->input))) {
        }
        if (c < 0) {
            return FAIL(error, "the file is truncated in row %d of %d", y + 1, format->height);
        }
        for (; is_digit(c) && value <= format->maxval; c = is_bitmap ? ' ' : netpbm_byte(&reader->input)) {
            value = value * 10 + (c - '0');
        }
        if (value > format->maxval) {
            return fail_above_maxval(netpbm, y, error);
        }
        if (c < 0) {
            return FAIL(error, "the file may be truncated: no space or line end follows its last number");
        }
        if (!netpbm_is_space(c)) {
            return FAIL(error, "row %d holds something other than whole numbers", y + 1);
        }
        store_whole(row, format->type, i, is_bitmap ? !value : value);
    }
    return true;
}

static bool exceeds_maxval(const ImageFormat *format, const uint8_t *row) {
    const size_t count = row_samples(format);
    int spare = 0; /* negative once any sample is too large */
    if (format->type == IMGCONV_U8) {
        for (size_t i = 0; i < count; i++) {
            spare |= format->maxval - row[i];
        }
    } else {
        for (size_t i = 0; i < count; i++) {
            spare |= format->maxval - ((const uint16_t *)row)[i];
        }
    }
    return spare < 0;
}

static bool decode_raw_row(const Reader *reader, uint8_t *row, int y, Error *error) {
    const Netpbm *netpbm = reader->state;
    const size_t count = row_samples(&netpbm->stored);
    if (netpbm->header.kind == '4') {
        for (size_t i = count; i-- > 0;) {
            row[i] = !(row[i / 8] >> (7 - i % 8) & 1); /* a set bit is black */
        }
        return true;
    }
    copy_in_order(row, row, count, sample_size(netpbm->stored.type), netpbm->header.scale >= 0);
    const float white = (float)fabs(netpbm->header.scale);
    for (size_t i = 0; netpbm->stored.type == IMGCONV_F32 && white != 1 && i < count; i++) {
        ((float *)row)[i] /= white;
    }
    return !reader->rows_can_fail || !exceeds_maxval(&netpbm->stored, row) ||
           fail_above_maxval(netpbm, y, error);
}

static bool read_raw_rows(Reader *reader, const Rows *rows, Error *error) {
    const Netpbm *netpbm = reader->state;
    if (!input_fetch_rows(&reader->input, netpbm->position + (uint64_t)rows->first * netpbm->row_size,
                          netpbm->row_size, rows, error)) {
        return false;
    }
    const bool is_decoded =
        netpbm->header.kind != '4' && netpbm->stored.type == IMGCONV_U8 && !reader->rows_can_fail;
    for (int y = 0; !is_decoded && y < rows->count; y++) {
        if (!decode_raw_row(reader, rows->data + (size_t)y * rows->stride, rows->first + y, error)) {
            return false;
        }
    }
    return true;
}

static bool read_cmyk_rows(Reader *reader, const Rows *rows, Error *error) {
    const Netpbm *netpbm = reader->state;
    uint8_t *inks = allocate(netpbm->row_size, 1, error);
    bool ok = inks != NULL;
    for (int y = 0; ok && y < rows->count; y++) {
        ok = read_raw_rows(reader, &(Rows){inks, netpbm->row_size, rows->first + y, 1}, error);
        if (ok) {
            cmyk_to_rgb(rows->data + (size_t)y * rows->stride, inks, &reader->info.format, false);
        }
    }
    free(inks);
    return ok;
}

static bool read_rows(Reader *reader, const Rows *rows, Error *error) {
    const Netpbm *netpbm = reader->state;
    if (netpbm->header.is_cmyk) {
        return read_cmyk_rows(reader, rows, error);
    }
    if (!is_plain(&netpbm->header) && netpbm->stored.type != IMGCONV_F32) {
        return read_raw_rows(reader, rows, error);
    }
    for (int i = 0; i < rows->count; i++) {
        const int y = is_plain(&netpbm->header) ? i : rows->count - 1 - i; /* PFM starts at the bottom */
        uint8_t *row = rows->data + (size_t)y * rows->stride;
        const Rows stored = {row, rows->stride, netpbm->stored.height - 1 - (rows->first + y), 1};
        if (!(is_plain(&netpbm->header) ? read_plain_row(reader, row, rows->first + y, error)
                                        : read_raw_rows(reader, &stored, error))) {
            return false;
        }
    }
    return true;
}

/* A header written in text mode ends in CR LF, where the format allows one byte. The LF is skipped if the
 * file is exactly one byte longer than its samples need. */
static bool skip_stray_line_feed(Reader *reader, size_t size, Error *error) {
    Input *input = &reader->input;
    const uint8_t *bytes;
    if (input_peek(input, 1, &bytes) == 0 || bytes[0] != '\n') {
        return true;
    }
    if (!input->seekable && !memory_check(size, reader->options.max_memory, error)) {
        return false;
    }
    const uint64_t left =
        input->seekable ? input->size - input_position(input) : input_peek(input, size + 2, &bytes);
    if (left == size + 1) {
        input_advance(input, 1);
    }
    return true;
}

static bool open_raw(Reader *reader, Error *error) {
    Netpbm *netpbm = reader->state;
    Input *input = &reader->input;
    const ImageFormat *stored = &netpbm->stored;
    const bool is_bitmap = netpbm->header.kind == '4', is_float = stored->type == IMGCONV_F32;
    netpbm->row_size = is_bitmap ? CEIL_DIV(row_samples(stored), 8) : row_bytes(stored);
    const size_t size = size_product(netpbm->row_size, (size_t)stored->height);
    if (!input_check_left(input, size, error) ||
        (netpbm->header.ends_in_crlf && !skip_stray_line_feed(reader, size, error))) {
        return false;
    }
    netpbm->position = input_position(input);
    reader->rows_can_fail =
        !is_bitmap && !is_float && stored->maxval != UINT8_MAX && stored->maxval != UINT16_MAX;
    if (input->seekable) {
        reader->info.access = ACCESS_RANDOM;
        input_seek(input, netpbm->position + size);
    }
    /* PFM stores its bottom row first, so a pipe has to be read whole. */
    return input->seekable || !is_float || reader_read_whole(reader, error);
}

static bool open_frame(Reader *reader, Error *error) {
    Netpbm *netpbm = reader->state;
    const NetpbmHeader *header = &netpbm->header;
    if (!netpbm_read_header(&reader->input, &netpbm->header, &reader->info.metadata, error)) {
        return false;
    }
    const SampleType type = header->scale != 0           ? IMGCONV_F32
                            : header->maxval > UINT8_MAX ? IMGCONV_U16
                                                         : IMGCONV_U8;
    if (!reader_set_picture(reader, header->width, header->height, header->channels, type, header->has_alpha,
                            error)) {
        return false;
    }
    reader->info.format.maxval = (int)header->maxval;
    netpbm->stored = reader->info.format;
    if (header->is_cmyk) {
        reader->info.format.channels = 3;
        READER_NOTE(reader, CMYK_CONVERSION);
    }
    reader->info.file_format = netpbm_format(header->kind);
    if (!is_plain(header)) {
        return open_raw(reader, error);
    }
    return input_check_left(&reader->input, (uint64_t)row_samples(&netpbm->stored) * (uint64_t)header->height,
                            error);
}

static bool next_frame(Reader *reader, bool *found, Error *error) {
    Input *input = &reader->input;
    const uint8_t *bytes;
    size_t size;
    while ((size = input_peek(input, 1, &bytes)) > 0 && (netpbm_is_space(bytes[0]) || bytes[0] == '#')) {
        netpbm_byte(input);
    }
    /* Padding is common in files. In a stream it means that the frames are out of step. */
    if (size > 0 && bytes[0] != 'P' && input->seekable) {
        reader_leave_out(reader, "ignoring %" PRIu64 " bytes after the image",
                         input->size - input_position(input));
        return true;
    }
    *found = size > 0;
    return !*found || open_frame(reader, error);
}

const Decoder netpbm_decoder = {
    .state_size = sizeof(Netpbm), .open = open_frame, .read = read_rows, .next = next_frame};
