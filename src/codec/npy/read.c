/* A .npy array as an image, or as a stack of them. */
#include <stdlib.h>

#include "codec/format.h"
#include "codec/npy/npy.h"
#include "codec/text/number_list.h"
#include "core/strides.h"

enum { SCAN_LENGTH = 4096, PIECE_BYTES = 32 << 10, MOST_COLOUR_CHANNELS = 4 };

typedef struct {
    NpyArray array;
    ImageInfo info;                    /* what all frames have in common */
    bool has_planes, has_channel_axis; /* channels come before the height; there is an axis for them */
    uint64_t frame, frames;
    uint8_t *held; /* all samples of a stack in Fortran's order, whose frames do not lie together */
} NpyReader;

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

/* Returns the letters of the array's axes. Without a layout, a long last axis is as likely to be the width of
 * a stack of planes as a count of channels. hwc and chw leave an array of fewer axes as it is. */
static const char *choose_layout(const Reader *reader, const NpyArray *array, Error *error) {
    const char *given = reader->options.layout ? reader->options.layout : "";
    const int64_t *shape = array->shape;
    if (strlen(given) == (size_t)array->axes && *given) {
        return given;
    }
    if (array->axes > 0 && array->axes < 3 && !strpbrk(given, "nd")) {
        return array->axes == 1 ? "w" : "hw";
    }
    if (*given) {
        error_set(error, IMGCONV_FAILED, "--layout %s names %zu axes, but this array has %d", given,
                  strlen(given), array->axes);
    } else if (array->axes != 3) {
        error_set(error, IMGCONV_FAILED,
                  "an image is (height, width) or (height, width, channels), but this array has %d axes%s",
                  array->axes, array->axes ? "; --layout names those of a stack, such as nhwc or cdhw" : "");
    } else if (shape[2] <= MOST_COLOUR_CHANNELS || shape[2] == reader->options.bank_channels) {
        return "hwc";
    } else if (reader->options.wants_volume) {
        return "dhw";
    } else {
        error_set(error, IMGCONV_FAILED,
                  "the axes of (%d, %d, %d) are unclear; add --layout chw for %d planes, or --layout hwc for "
                  "%d channels; nhw is a stack, and dhw a volume",
                  (int)shape[0], (int)shape[1], (int)shape[2], (int)shape[0], (int)shape[2]);
    }
    return NULL;
}

static bool choose_type(Reader *reader, const NpyArray *array, SampleType *type, Error *error) {
    const StoredType element = array->element;
    ImageInfo *info = &reader->info;
    WholeRange range = {0};
    if (element.kind == 'f') {
        *type = element.size == 8 ? IMGCONV_F64 : element.size == 4 ? IMGCONV_F32 : IMGCONV_F16;
    } else if (element.kind == 'u' && element.size <= 2) {
        *type = element.size == 1 ? IMGCONV_U8 : IMGCONV_U16;
    } else if (find_range(&reader->input, array, &range, error)) {
        *type = element.size == 2 ? IMGCONV_I16 : range_type(range);
        info->magnitude = range_magnitude(range);
        info->type_magnitude = element.kind == 'b' ? 1
                               : element.size == 1 ? -INT8_MIN
                               : element.size == 2 ? -INT16_MIN
                                                   : 0;
    } else {
        return false;
    }
    return true;
}

/* A pipe gives the planes of an image's channels one after the other, so that image is held whole. */
static bool show_frame(Reader *reader, Error *error) {
    const NpyReader *npy = reader->state;
    ImageInfo *info = &reader->info;
    info->format = npy->info.format;
    info->magnitude = npy->info.magnitude;
    info->type_magnitude = npy->info.type_magnitude;
    info->metadata.has_channel_axis = npy->has_channel_axis;
    info->access = reader->input.seekable || npy->held ? ACCESS_RANDOM : ACCESS_SEQUENTIAL;
    return npy->held ? reader_claim(reader, npy->array.count * sample_size(info->format.type), error)
                     : !npy->has_planes || reader->input.seekable || reader_read_whole(reader, error);
}

static bool open_array(Reader *reader, Error *error) {
    NpyReader *npy = reader->state;
    NpyArray *array = &npy->array;
    ImageInfo *info = &reader->info;
    const char *layout =
        npy_read_header(&reader->input, array, error) ? choose_layout(reader, array, error) : NULL;
    SampleType type;
    if (!layout || !choose_type(reader, array, &type, error)) {
        return false;
    }
    if (reader->input.seekable && reader->input.size > array->position + array->count * array->element.size) {
        reader_leave_out(reader, "what follows the first array is left out");
    }
    const int width_axis = (int)(strchr(layout, 'w') - layout),
              channel_axis = layout[width_axis + 1] ? width_axis + 1
                             : strstr(layout, "ch") ? width_axis - 2
                                                    : -1;
    npy->has_planes = channel_axis >= 0 && channel_axis < width_axis;
    npy->frames = 1;
    info->metadata.stack.is_stated = true;
    for (int axis = 0; axis < width_axis - 1 - npy->has_planes; axis++) {
        stack_add_axis(&info->metadata.stack, layout[axis] == 'd' ? 'Z' : 'N', array->shape[axis]);
        npy->frames *= (uint64_t)array->shape[axis];
    }
    npy->has_channel_axis = npy->has_planes || (channel_axis >= 0 && info->metadata.stack.count > 0);
    if (npy->frames < 1 || npy->frames > INT32_MAX) {
        return FAIL(error, "a stack has 1 to %d planes", INT32_MAX);
    }
    if (!reader_set_picture(reader, array->shape[width_axis], width_axis ? array->shape[width_axis - 1] : 1,
                            channel_axis < 0 ? 1 : array->shape[channel_axis], type, false, error)) {
        return false;
    }
    info->format.maxval *= array->element.kind == 'u' && array->element.size <= 2;
    npy->info = *info;
    return (!array->fortran_order ||
            (reader_check_memory(reader, size_product(array->count, sample_size(type)), error) &&
             (npy->held = allocate(array->count, sample_size(type), error)) &&
             npy_read_all(&reader->input, array, type, npy->held, error))) &&
           show_frame(reader, error);
}

/* Reads `count` samples of the current frame, from its sample `first`. */
static bool read_samples(Reader *reader, uint64_t first, size_t count, uint8_t *to, Error *error) {
    const NpyReader *npy = reader->state;
    const SampleType type = reader->info.format.type;
    first += npy->frame * (npy->array.count / npy->frames);
    if (npy->held) {
        memcpy(to, npy->held + first * sample_size(type), count * sample_size(type));
    }
    return npy->held || npy_read_elements(&reader->input, &npy->array, first, count, type, to, error);
}

static bool read_planes(Reader *reader, const Rows *rows, Error *error) {
    const ImageFormat *format = &reader->info.format;
    const size_t width = (size_t)format->width, channels = (size_t)format->channels,
                 size = sample_size(format->type);
    const size_t piece = MIN(CEIL_DIV(PIECE_BYTES, width * size), (size_t)rows->count);
    uint8_t *plane = allocate_briefly(piece * width, size, error);
    bool ok = plane != NULL;
    for (size_t c = 0; c < channels; c++) {
        for (size_t top = 0; ok && top < (size_t)rows->count; top += piece) {
            const size_t count = MIN(piece, (size_t)rows->count - top);
            const uint64_t row = c * (uint64_t)format->height + (uint64_t)rows->first + top;
            ok = read_samples(reader, row * width, count * width, plane, error);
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
    if (((const NpyReader *)reader->state)->has_planes) {
        return read_planes(reader, rows, error);
    }
    const ImageFormat *format = &reader->info.format;
    const size_t samples = row_samples(format), count = (size_t)rows->count;
    const size_t together = rows->stride == row_bytes(format) ? count : 1;
    for (size_t y = 0; y < count; y += together) {
        if (!read_samples(reader, ((uint64_t)rows->first + y) * samples, together * samples,
                          rows->data + y * rows->stride, error)) {
            return false;
        }
    }
    return true;
}

static bool next_frame(Reader *reader, bool *found, Error *error) {
    NpyReader *npy = reader->state;
    const uint8_t *rest;
    *found = ++npy->frame < npy->frames;
    if (!*found && !reader->input.seekable && input_peek(&reader->input, 1, &rest) > 0) {
        reader_leave_out(reader, "what follows the first array is left out");
    }
    return !*found || show_frame(reader, error);
}

static void close_array(Reader *reader) {
    free(((NpyReader *)reader->state)->held);
}

const Decoder npy_decoder = {.state_size = sizeof(NpyReader),
                             .open = open_array,
                             .read = read_rows,
                             .next = next_frame,
                             .close = close_array};
