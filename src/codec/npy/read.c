/* A .npy array as an image. */
#include "codec/format.h"
#include "codec/npy/npy.h"
#include "codec/text/number_list.h"

enum { SCAN_STEP = 4096 };

/* One pass over a file finds the true range, so that small values reach the narrow kernels. */
static bool find_range(Input *input, const NpyArray *array, WholeRange *range, Error *error) {
    if (!input->seekable) {
        const int bits = (int)MIN(8 * array->element_size - (array->kind == 'i'), 63);
        range->high = array->kind == 'b' ? 1 : INT64_MAX >> (63 - bits);
        range->low = array->kind == 'i' ? -range->high - 1 : 0;
        return true;
    }
    for (uint64_t done = 0; done < array->count; done += SCAN_STEP) {
        int64_t values[SCAN_STEP];
        const size_t step = MIN(array->count - done, SCAN_STEP);
        if (!npy_read_elements(input, array, done, step, IMGCONV_I64, values, error)) {
            return false;
        }
        range_include(range, values, step);
    }
    return true;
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
    const bool is_picture = array->kind == 'u' && array->element_size <= 2;
    SampleType type = array->element_size == 8 ? IMGCONV_F64 : IMGCONV_F32;
    if (is_picture) {
        type = array->element_size == 1 ? IMGCONV_U8 : IMGCONV_U16;
    } else if (array->kind != 'f') {
        WholeRange range = {0};
        if (!find_range(&reader->input, array, &range, error)) {
            return false;
        }
        type = range_type(range);
        info->magnitude = range_magnitude(range);
    }
    const int64_t *shape = array->shape;
    if (!reader_set_picture(reader, shape[array->axes > 1], array->axes > 1 ? shape[0] : 1,
                            array->axes > 2 ? shape[2] : 1, type, false, error)) {
        return false;
    }
    info->format.maxval *= is_picture;
    info->access = reader->input.seekable ? ACCESS_RANDOM : ACCESS_SEQUENTIAL;
    return !array->fortran_order || (reader_hold_pixels(reader, 0, error) &&
                                     npy_read_all(&reader->input, array, type, info->pixels, error));
}

static bool read_rows(Reader *reader, const Rows *rows, Error *error) {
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
