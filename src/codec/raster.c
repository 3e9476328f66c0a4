/* Writing formats that store rows as they are. In a file every band has its place and waits for no other. */
#include "codec/format.h"

bool raster_begin(Writer *writer, const void *header, size_t size, Raster layout, Error *error) {
    const ImageFormat *image = &writer->image;
    if (!output_write(&writer->output, header, size, error)) {
        return false;
    }
    layout.position = writer->output.size;
    layout.row_size = layout.packed_bits ? CEIL_DIV(row_samples(image), 8) : row_bytes(image);
    writer->raster = layout;
    if (!output_is_seekable(&writer->output)) {
        return !layout.bottom_up || writer_hold_pixels(writer, 0, error);
    }
    writer->needs.order = false;
    const uint64_t bytes = (uint64_t)layout.row_size * (uint64_t)image->height;
    return output_extend(&writer->output, bytes, !writer->options.size_is_unproven, error);
}

static bool is_stored_as_given(const Writer *writer, const Rows *rows) {
    const Raster *raster = &writer->raster;
    return rows->stride == raster->row_size && !raster->packed_bits && !raster->bottom_up &&
           (writer->image.type == IMGCONV_U8 || raster->big_endian == HOST_IS_BIG_ENDIAN);
}

static void pack_row(const Writer *writer, uint8_t *to, const uint8_t *from) {
    const size_t count = row_samples(&writer->image);
    if (!writer->raster.packed_bits) {
        copy_in_order(to, from, count, sample_size(writer->image.type), writer->raster.big_endian);
        return;
    }
    memset(to, 0, writer->raster.row_size);
    for (size_t i = 0; i < count; i++) {
        to[i / 8] |= (uint8_t)((from[i] == 0) << (7 - i % 8)); /* a set bit is black */
    }
}

bool raster_encode(Writer *writer, const Rows *rows, Buffer *encoded, Error *error) {
    const Raster *raster = &writer->raster;
    const size_t count = (size_t)rows->count, size = count * raster->row_size;
    const uint8_t *bytes = rows->data;
    if (!is_stored_as_given(writer, rows)) {
        if (!buffer_reserve(encoded, size, error)) {
            return false;
        }
        for (size_t y = 0; y < count; y++) {
            pack_row(writer, encoded->data + (raster->bottom_up ? count - 1 - y : y) * raster->row_size,
                     rows->data + y * rows->stride);
        }
        encoded->size = size;
        bytes = encoded->data;
    }
    const int first = raster->bottom_up ? writer->image.height - rows->first - rows->count : rows->first;
    return writer->needs.order ||
           output_write_at(&writer->output, raster->position + (uint64_t)first * raster->row_size, bytes,
                           size, error);
}

bool raster_append(Writer *writer, const Rows *rows, Buffer *encoded, Error *error) {
    return output_write(&writer->output, is_stored_as_given(writer, rows) ? rows->data : encoded->data,
                        (size_t)rows->count * writer->raster.row_size, error);
}

bool raster_end(Writer *writer, Error *error) {
    for (int y = writer->image.height - 1; writer->pixels && y >= 0; y--) {
        uint8_t *row = writer->pixels + (size_t)y * writer->raster.row_size;
        pack_row(writer, row, row);
        if (!output_write(&writer->output, row, writer->raster.row_size, error)) {
            return false;
        }
    }
    return true;
}
