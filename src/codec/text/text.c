/* Text matrices as images. */
#include <stdio.h>

#include "codec/format.h"
#include "codec/text/matrix.h"
#include "core/path.h"

static bool open_matrix(Reader *reader, Error *error) {
    const ReadOptions *given = &reader->options;
    const TextOptions options = {reader->name, given->width,      given->height,
                                 false,        given->max_memory, given->notes};
    ImageInfo *info = &reader->info;
    TextMatrix matrix;
    const bool ok = text_matrix_read(&reader->input, &options, &matrix, error);
    info->pixels = matrix.values.data;
    const FileFormat *named = format_named(path_extension(reader->name));
    if (!ok && named && !format_is_text(named)) {
        return FAIL_IN(error, "its content is not what its extension says");
    }
    if (!ok ||
        !reader_set_picture(reader, matrix.width, matrix.height, 1, matrix.values.type, false, error)) {
        return false;
    }
    info->format.maxval = 0;
    info->access = ACCESS_RESIDENT;
    info->magnitude = sample_is_float(info->format.type) ? 0 : range_magnitude(matrix.values.range);
    if (matrix.scale != 1 || matrix.offset != 0) {
        READER_NOTE(reader, "the header's scale and offset apply only when the file is a kernel");
    }
    return true;
}

const Decoder text_decoder = {.open = open_matrix};

static bool write_header(Writer *writer, const Metadata *metadata, Error *error) {
    (void)metadata;
    const size_t columns = row_samples(&writer->image);
    /* The text of a band is copied as it grows. */
    const SampleType type = writer->image.type;
    writer->needs.per_row =
        2 * columns * (sample_is_float(type) ? NUMBER_TEXT_SIZE : 3 * sample_size(type) + 1);
    char header[64];
    const int size =
        writes(writer, "in")    ? snprintf(header, sizeof header, "%d\n%zu\n", writer->image.height, columns)
        : writes(writer, "mat") ? snprintf(header, sizeof header, "%zu %d\n", columns, writer->image.height)
                                : 0;
    return output_write(&writer->output, header, (size_t)size, error);
}

/* A first row of 0, 1, 2 above decimals would be read as a header. */
static bool looks_like_header(const ImageFormat *image, const uint8_t *row) {
    bool counts_up = sample_is_float(image->type) && row_samples(image) > 1 && image->height > 1;
    for (size_t i = 0; counts_up && i < row_samples(image); i++) {
        counts_up = load_real(row, image->type, i) == (double)i;
    }
    return counts_up;
}

static bool encode(Writer *writer, const Rows *rows, Buffer *encoded, Error *error) {
    const SampleType type = writer->image.type;
    const size_t count = row_samples(&writer->image);
    const char separator = (char)(writes(writer, "csv") ? ',' : writes(writer, "tsv") ? '\t' : ' ');
    for (size_t y = 0; y < (size_t)rows->count; y++) {
        const size_t needed = size_sum(encoded->size, size_product(count, NUMBER_TEXT_SIZE));
        if (needed > encoded->capacity && !buffer_reserve(encoded, size_sum(needed, encoded->size), error)) {
            return false;
        }
        const uint8_t *row = rows->data + y * rows->stride;
        char *text = (char *)encoded->data + encoded->size;
        if (rows->first == 0 && y == 0 && separator != ' ' && looks_like_header(&writer->image, row)) {
            text = stpcpy(text, "0.");
        }
        for (size_t i = 0; i < count; i++) {
            text = sample_is_float(type) ? number_print_real(text, load_real(row, type, i))
                                         : number_print_whole(text, load_whole(row, type, i));
            *text++ = separator;
        }
        text[-1] = '\n';
        encoded->size = (size_t)(text - (char *)encoded->data);
    }
    return true;
}

const Encoder text_encoder = {.begin = write_header, .encode = encode};
