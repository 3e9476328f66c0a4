/* Writing formats that store rows as they are. In a file every band has its place and waits for no other. */
#include "codec/format.h"
#include "core/strides.h"

static int plane_count(const Writer *writer) {
    return writer->raster.planar ? writer->image.channels : 1;
}

bool raster_begin(Writer *writer, const void *header, size_t size, Raster layout, Error *error) {
    const ImageFormat *image = &writer->image;
    if (!output_write(&writer->output, header, size, error)) {
        return false;
    }
    layout.position = writer->output.size;
    layout.planar &= image->channels > 1;
    writer->raster = layout;
    const size_t whole_row = layout.packed_bits ? CEIL_DIV(row_samples(image), 8) : row_bytes(image);
    writer->raster.row_size = whole_row / (size_t)plane_count(writer);
    if (!output_is_seekable(&writer->output)) {
        return !(layout.bottom_up || layout.planar) || writer_hold_pixels(writer, whole_row, error);
    }
    writer->needs.order = false;
    const uint64_t bytes = (uint64_t)whole_row * (uint64_t)image->height;
    return output_extend(&writer->output, bytes, !writer->options.size_is_unproven, error);
}

static bool is_stored_as_given(const Writer *writer, const Rows *rows) {
    const Raster *raster = &writer->raster;
    return rows->stride == raster->row_size && !raster->packed_bits && !raster->bottom_up &&
           !raster->planar &&
           (writer->image.type == IMGCONV_U8 ||
            (raster->big_endian == HOST_IS_BIG_ENDIAN && !raster->flips_sign));
}

static void pack_row(const Writer *writer, int plane, uint8_t *to, const uint8_t *from) {
    const Raster *raster = &writer->raster;
    const size_t count = row_samples(&writer->image) / (size_t)plane_count(writer),
                 size = sample_size(writer->image.type);
    if (raster->packed_bits) {
        memset(to, 0, raster->row_size);
        for (size_t i = 0; i < count; i++) {
            to[i / 8] |= (uint8_t)((from[i] == 0) << (7 - i % 8)); /* a set bit is black */
        }
        return;
    }
    if (raster->planar) {
        strides_copy(to, (ptrdiff_t)size, from + (size_t)plane * size,
                     (ptrdiff_t)size * writer->image.channels, count, size);
    }
    copy_in_order(to, raster->planar ? to : from, count, size, raster->big_endian);
    for (size_t i = 0; raster->flips_sign && i < count; i++) {
        to[i * size] ^= 0x80;
    }
}

static bool pack_rows(const Writer *writer, int plane, const Rows *rows, Buffer *encoded, Error *error) {
    const Raster *raster = &writer->raster;
    const size_t count = (size_t)rows->count;
    if (!buffer_reserve(encoded, count * raster->row_size, error)) {
        return false;
    }
    for (size_t y = 0; y < count; y++) {
        pack_row(writer, plane, encoded->data + (raster->bottom_up ? count - 1 - y : y) * raster->row_size,
                 rows->data + y * rows->stride);
    }
    encoded->size = count * raster->row_size;
    return true;
}

bool raster_encode(Writer *writer, const Rows *rows, Buffer *encoded, Error *error) {
    const Raster *raster = &writer->raster;
    const int height = writer->image.height;
    const int first = raster->bottom_up ? height - rows->first - rows->count : rows->first;
    const bool as_given = is_stored_as_given(writer, rows);
    bool ok = true;
    for (int plane = 0; ok && plane < plane_count(writer); plane++) {
        const uint64_t row = (uint64_t)plane * (uint64_t)height + (uint64_t)first;
        ok = (as_given || pack_rows(writer, plane, rows, encoded, error)) &&
             (writer->needs.order ||
              output_write_at(&writer->output, raster->position + row * raster->row_size,
                              as_given ? rows->data : encoded->data, (size_t)rows->count * raster->row_size,
                              error));
    }
    return ok;
}

bool raster_append(Writer *writer, const Rows *rows, Buffer *encoded, Error *error) {
    return output_write(&writer->output, is_stored_as_given(writer, rows) ? rows->data : encoded->data,
                        (size_t)rows->count * writer->raster.row_size, error);
}

bool raster_end(Writer *writer, Error *error) {
    const size_t size = row_bytes(&writer->image), height = (size_t)writer->image.height;
    Buffer packed = {0};
    bool ok = true;
    for (size_t i = 0; ok && writer->pixels && i < height * (size_t)plane_count(writer); i++) {
        const size_t y = writer->raster.bottom_up ? height - 1 - i : i % height;
        ok = pack_rows(writer, (int)(i / height), &(Rows){writer->pixels + y * size, size, 0, 1}, &packed,
                       error) &&
             output_write(&writer->output, packed.data, packed.size, error);
    }
    buffer_free(&packed);
    return ok;
}
