/* Kernels from text, .npy arrays, grey images and memory. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "codec/format.h"
#include "codec/npy/npy.h"
#include "codec/text/matrix.h"
#include "filter/weights.h"

enum { KERNEL_MEMORY = 1 << 30, MOST_AXES = 4 };

static bool allocate_weights(KernelData *kernel, int64_t width, int64_t height, Error *error) {
    const int64_t limit = MIN(width, height) == 1 ? MAX_KERNEL_LINE : MAX_KERNEL_SIDE;
    if (MAX(width, height) > limit) {
        return FAIL(error,
                    "a kernel of %" PRId64 "x%" PRId64
                    " is over the limit of %dx%d (%d for one row or column)",
                    width, height, MAX_KERNEL_SIDE, MAX_KERNEL_SIDE, MAX_KERNEL_LINE);
    }
    kernel->width = (int)width;
    kernel->height = (int)height;
    if (kernel_weight_count(kernel) > KERNEL_MEMORY / sizeof(double)) {
        return FAIL(error, "%s of %zu weights is over the limit of %zu",
                    kernel->depth ? "a kernel" : "a bank", kernel_weight_count(kernel),
                    KERNEL_MEMORY / sizeof(double));
    }
    kernel->weights = allocate(kernel_weight_count(kernel), sizeof(double), error);
    return kernel->weights != NULL;
}

static bool from_text(Input *input, const char *name, int width, int height, const Notes *notes,
                      KernelData *kernel, Error *error) {
    const TextOptions options = {name, width, height, true, KERNEL_MEMORY, notes};
    TextMatrix matrix;
    const bool ok = text_matrix_read(input, &options, &matrix, error) &&
                    allocate_weights(kernel, matrix.width, matrix.height, error);
    for (size_t i = 0; ok && i < matrix.values.count; i++) {
        kernel->weights[i] = load_real(matrix.values.data, matrix.values.type, i);
    }
    const double magnitude =
        ok && matrix.normalizes ? weights_magnitude(kernel->weights, matrix.values.count) : 0;
    kernel->divisor = magnitude > 0 ? magnitude : matrix.scale;
    kernel->bias = matrix.offset;
    kernel->anchor_x = matrix.anchor_x;
    kernel->anchor_y = matrix.anchor_y;
    free(matrix.values.data);
    return ok;
}

static bool set_depth(KernelData *kernel, int64_t depth, Error *error) {
    kernel->depth = (int)MIN(depth, MAX_KERNEL_DEPTH);
    return depth <= MAX_KERNEL_DEPTH ||
           FAIL(error, "the kernel is over the limit of %d planes", MAX_KERNEL_DEPTH);
}

/* For an array of up to four axes. `width` and `height` shape one that has a single axis, or are 0. */
static bool allocate_for_axes(int axes, const int64_t *shape, int width, int height, KernelData *kernel,
                              Error *error) {
    if (axes < 1 || axes > MOST_AXES) {
        return FAIL(error,
                    "a kernel is (h, w) or (d, h, w), and a bank (K, C, h, w), but this array has %d axes",
                    axes);
    }
    if (axes == 3 && !set_depth(kernel, *shape++, error)) {
        return false;
    }
    if (axes == MOST_AXES) {
        if (MAX(shape[0], shape[1]) > MAX_CHANNELS) {
            return FAIL(error, "the bank is over the limit of %d channels", MAX_CHANNELS);
        }
        kernel->outputs = (int)*shape++;
        kernel->inputs = (int)*shape++;
    }
    if (axes == 1 && width > 0 && (int64_t)width * height != shape[0]) {
        return FAIL(error, "holds %" PRId64 " numbers, which --kernel-size %dx%d does not fit", shape[0],
                    width, height);
    }
    const int64_t rows = axes > 1 ? shape[0] : MAX(height, 1);
    return allocate_weights(kernel, axes > 1 ? shape[1] : shape[0] / rows, rows, error);
}

static bool from_npy(Input *input, int width, int height, KernelData *kernel, Error *error) {
    NpyArray array;
    return npy_read_header(input, &array, error) &&
           allocate_for_axes(array.axes, array.shape, width, height, kernel, error) &&
           npy_read_all(input, &array, IMGCONV_F64, kernel->weights, error);
}

/* Editors often save a grey picture as opaque RGB or RGBA, which is as good. */
static bool take_grey_row(const ImageFormat *format, const uint8_t *row, double *weights, Error *error) {
    const size_t channels = (size_t)format->channels;
    for (size_t x = 0; x < (size_t)format->width; x++) {
        weights[x] = load_real(row, format->type, x * channels);
        for (size_t c = 1; c < channels; c++) {
            const double expected = format->has_alpha && c + 1 == channels ? format->maxval : weights[x];
            if (load_real(row, format->type, x * channels + c) != expected) {
                return FAIL(error, "an image must be grey and opaque to serve as a kernel");
            }
        }
    }
    return true;
}

/* Adds the reader's frame to the kernel, as its next plane. */
static bool take_plane(Reader *reader, KernelData *kernel, Error *error) {
    const ImageFormat *format = &reader->info.format;
    const size_t earlier = kernel->weights ? kernel_weight_count(kernel) : 0;
    if (earlier && (format->width != kernel->width || format->height != kernel->height)) {
        return FAIL(error, "%s: the planes of a kernel are all alike, but page %d differs from the first",
                    reader->name, reader->frames);
    }
    double *before = kernel->weights;
    kernel->weights = NULL;
    uint8_t *row = (!earlier || set_depth(kernel, reader->frames, error)) &&
                           allocate_weights(kernel, format->width, format->height, error)
                       ? allocate(row_bytes(format), 1, error)
                       : NULL;
    bool ok = row || FAIL_IN(error, reader->name);
    if (ok && earlier) {
        memcpy(kernel->weights, before, earlier * sizeof *before);
    }
    for (int y = 0; ok && y < format->height; y++) {
        double *weights = kernel->weights + earlier + (size_t)y * (size_t)format->width;
        ok = reader_read(reader, &(Rows){row, row_bytes(format), y, 1}, error) &&
             (take_grey_row(format, row, weights, error) || FAIL_IN(error, reader->name));
    }
    free(before);
    free(row);
    return ok;
}

/* The pages of a TIFF and the planes of a FITS cube make a kernel of three axes, if they lie along one axis.
 */
static bool from_image(Input *input, const char *path, KernelData *kernel, Error *error) {
    Reader *reader = reader_open_input(
        input, path, &(ReadOptions){.max_memory = KERNEL_MEMORY, .takes_all_units = true}, error);
    if (!reader) {
        return false;
    }
    const Stack stack = reader->info.metadata.stack;
    int long_axes = 0;
    for (int i = 0; i < stack.count; i++) {
        long_axes += stack.sides[i] > 1;
    }
    const bool is_stack = (reader->decoder == &tiff_decoder || reader->decoder == &fits_decoder) &&
                          long_axes <= 1 && !stack.doubt;
    bool ok = true;
    for (bool found = true; ok && found;) {
        ok = take_plane(reader, kernel, error) &&
             ((found = reader->has_more_frames) || reader_next_frame(reader, &found, error)) &&
             (!found || (is_stack && !reader->info.metadata.starts_unit) ||
              FAIL(error,
                   "%s: a kernel is one image or one stack of planes, but this file has several; save the "
                   "one that you want by itself",
                   path));
    }
    reader_close(reader);
    return ok;
}

static const KernelData plain_kernel = {.divisor = 1, .anchor_x = -1, .anchor_y = -1};

static bool conclude(bool ok, const char *name, KernelData *kernel, Error *error) {
    for (size_t i = 0; ok && i < kernel_weight_count(kernel); i++) {
        ok =
            isfinite(kernel->weights[i]) || FAIL(error, "%s: weight %zu is not a finite number", name, i + 1);
    }
    if (!ok) {
        free(kernel->weights);
        kernel->weights = NULL;
    }
    return ok;
}

bool kernel_read_file(const char *path, int width, int height, const Notes *notes, KernelData *kernel,
                      Error *error) {
    *kernel = plain_kernel;
    Input input;
    const FileFormat *format =
        input_open(&input, path, error) ? format_of_content(&input, path, error) : NULL;
    if (format && !(format->holds & HOLDS_DATA)) {
        return conclude(from_image(&input, path, kernel, error), path, kernel, error);
    }
    const bool ok = format && (format->decoder == &npy_decoder
                                   ? from_npy(&input, width, height, kernel, error)
                                   : from_text(&input, path, width, height, notes, kernel, error));
    input_close(&input);
    return conclude(ok || FAIL_IN(error, path), path, kernel, error);
}

bool kernel_read_text(const char *name, const char *text, int width, int height, KernelData *kernel,
                      Error *error) {
    *kernel = plain_kernel;
    Input input = input_view((const uint8_t *)text, strlen(text));
    return conclude(from_text(&input, name, width, height, NULL, kernel, error) || FAIL_IN(error, name), name,
                    kernel, error);
}

bool kernel_copy(const char *name, const double *weights, int axes, const int *shape, KernelData *kernel,
                 Error *error) {
    *kernel = plain_kernel;
    int64_t lengths[MOST_AXES] = {0};
    bool ok = true;
    for (int i = 0; ok && i < MIN(axes, MOST_AXES); i++) {
        ok = (lengths[i] = shape[i]) > 0 || FAIL(error, "an axis has %d weights", shape[i]);
    }
    ok = (ok && allocate_for_axes(axes, lengths, 0, 0, kernel, error)) || FAIL_IN(error, name);
    if (ok) {
        memcpy(kernel->weights, weights, kernel_weight_count(kernel) * sizeof *weights);
    }
    if (!conclude(ok, name, kernel, error)) {
        error->status = IMGCONV_BAD_CALL;
    }
    return kernel->weights != NULL;
}
