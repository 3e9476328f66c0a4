/* A .npy array as an image. */
#include <stdlib.h>

#include "codec/format.h"
#include "codec/npy/npy.h"
#include "codec/text/number_list.h"
#include "core/strides.h"

enum { SCAN_LENGTH = 4096, PIECE_BYTES = 32 << 10, MOST_COLOUR_CHANNELS = 4 };

/* Widens the range to hold the elements from `first`. It holds 0 already, so a short piece is filled up with
 * zeros, and the compiler can vectorise the loop. */
static bool scan_piece(Input *input, const NpyArray *array, uint64_t first, WholeRange *range, Error *error) {
    const size_t count = MIN(array->count - first, SCAN_LENGTH);
    if (array->element.size > 2 && !is_stored_as(array->element, IMGCONV_I32)) {
        int64_t values[SCAN_LENGTH];
        const bool was_read = npy_read_elements(input, array, first, count, IMGCONV_I64, values, error);
        range_include(range, values, was_read ? count : 0);
        return was_read;
    }
    const bool is_wide = array->element.size > 2;
    /* The piece is read into one of two arrays. The other stays 0, so one loop over their sums serves both.
     */
    int32_t ints[SCAN_LENGTH] = {0}, low = 0, high = 0;
    int16_t words[SCAN_LENGTH] = {0};
    if (!npy_read_elements(input, array, first, count, is_wide ? IMGCONV_I32 : IMGCONV_I16,
                           is_wide ? (void *)ints : words, error)) {
        return false;
    }
    for (size_t i = 0; i < SCAN_LENGTH; i++) {
        low = MIN(low, ints[i] + words[i]);
        high = MAX(high, ints[i] + words[i]);
    }
    range_include(range, (int64_t[]){low, high}, 2);
    return true;
}

/* One pass over a file finds the true range, so that small values reach the narrow kernels. */
static bool find_range(Input *input, const NpyArray *array, WholeRange *range, Error *error) {
    if (!input->seekable) {
        const int bits = (int)MIN(8 * array->element.size - (array->element.kind == 'i'), 63);
        range->high = array->element.kind == 'b' ? 1 : INT64_MAX >> (63 - bits);
        range->low = array->element.kind == 'i' ? -range->high - 1 : 0;
        return true;
    }
    for (uint64_t done = 0; done < array->count; done += SCAN_LENGTH) {
        if (!scan_piece(input, array, done, range, error)) {
            return false;
        }
    }
    return true;
}

static bool has_planes(const Reader *reader) {
    return reader->options.planes_first && ((const NpyArray *)reader->state)->axes == 3;
}

/* A long last axis is as likely to be the width of a stack of planes as a count of channels. */
static bool check_layout(const Reader *reader, const NpyArray *array, Error *error) {
    const int64_t *shape = array->shape;
    return array->axes != 3 || reader->options.layout_is_given || shape[2] <= MOST_COLOUR_CHANNELS ||
           shape[2] == reader->options.bank_channels ||
           FAIL(error,
                "the axes of (%d, %d, %d) are unclear; add --layout chw for %d planes, or --layout hwc for "
                "%d channels",
                (int)shape[0], (int)shape[1], (int)shape[2], (int)shape[0], (int)shape[2]);
}

static bool open_array(Reader *reader, Error *error) {
    NpyArray *array = reader->state;
    ImageInfo *info = &reader->info;
    if (!npy_read_header(&reader->input, array, error)) {
        return false;
    }
    if (array->axes < 1 || array->axes > 3) {
        return FAIL(error,
                    "an image is (height, width) or (height, width, channels), but this array has %d axes",
                    array->axes);
    }
    if (!check_layout(reader, array, error)) {
        return false;
    }
    if (reader->input.seekable && reader->input.size > array->position + array->count * array->element.size) {
        reader_leave_out(reader, "what follows the first array is left out");
    }
    const bool is_picture = array->element.kind == 'u' && array->element.size <= 2;
    SampleType type = array->element.size == 8   ? IMGCONV_F64
                      : array->element.size == 4 ? IMGCONV_F32
                                                 : IMGCONV_F16;
    if (is_picture) {
        type = array->element.size == 1 ? IMGCONV_U8 : IMGCONV_U16;
    } else if (array->element.kind != 'f') {
        WholeRange range = {0};
        if (!find_range(&reader->input, array, &range, error)) {
            return false;
        }
        type = array->element.size == 2 ? IMGCONV_I16 : range_type(range);
        info->magnitude = range_magnitude(range);
        info->type_magnitude = array->element.kind == 'b' ? 1
                               : array->element.size == 1 ? -INT8_MIN
                               : array->element.size == 2 ? -INT16_MIN
                                                          : 0;
    }
    const bool planar = info->metadata.has_channel_axis = has_planes(reader);
    const int64_t *shape = array->shape + planar;
    if (!reader_set_picture(reader, shape[array->axes > 1], array->axes > 1 ? shape[0] : 1,
                            array->axes > 2 ? array->shape[planar ? 0 : 2] : 1, type, false, error)) {
        return false;
    }
    info->format.maxval *= is_picture;
    info->access = reader->input.seekable ? ACCESS_RANDOM : ACCESS_SEQUENTIAL;
    const bool is_held = array->fortran_order || (planar && !reader->input.seekable);
    return !is_held || (reader_hold_pixels(reader, 0, error) &&
                        npy_read_all(&reader->input, array, planar, type, info->pixels, error));
}

static bool read_planes(Reader *reader, const Rows *rows, Error *error) {
    const ImageFormat *format = &reader->info.format;
    const size_t width = (size_t)format->width, channels = (size_t)format->channels,
                 size = sample_size(format->type);
    const size_t piece = MIN(CEIL_DIV(PIECE_BYTES, width * size), (size_t)rows->count);
    uint8_t *plane = allocate_briefly(piece * width, size, error);
    bool ok = plane != NULL;
    for (size_t top = 0; top < (size_t)rows->count; top += piece) {
        const size_t count = MIN(piece, (size_t)rows->count - top);
        for (size_t c = 0; ok && c < channels; c++) {
            const uint64_t row = c * (uint64_t)format->height + (uint64_t)rows->first + top;
            ok = npy_read_elements(&reader->input, reader->state, row * width, count * width, format->type,
                                   plane, error);
            for (size_t y = 0; ok && y < count; y++) {
                strides_copy(rows->data + (top + y) * rows->stride + c * size, (ptrdiff_t)(channels * size),
                             plane + y * width * size, (ptrdiff_t)size, width, size);
            }
        }
    }
    free(plane);
    return ok;
}

static bool read_rows(Reader *reader, const Rows *rows, Error *error) {
    if (has_planes(reader)) {
        return read_planes(reader, rows, error);
    }
    const ImageFormat *format = &reader->info.format;
    const size_t samples = row_samples(format), count = (size_t)rows->count;
    const size_t together = rows->stride == row_bytes(format) ? count : 1;
    for (size_t y = 0; y < count; y += together) {
        if (!npy_read_elements(&reader->input, reader->state, ((uint64_t)rows->first + y) * samples,
                               together * samples, format->type, rows->data + y * rows->stride, error)) {
            return false;
        }
    }
    return true;
}

const Decoder npy_decoder = {.state_size = sizeof(NpyArray), .open = open_array, .read = read_rows};
