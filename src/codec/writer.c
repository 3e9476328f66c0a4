/* What writing has in common for all formats: frames, gathered images, naming the file. */
#include <stdlib.h>

#include "codec/format.h"
#include "core/path.h"

static void release_encoder(Writer *writer) {
    if (writer->state && writer->encoder->close) {
        writer->encoder->close(writer);
    }
    free(writer->state);
    writer->state = NULL;
}

Writer *writer_open(const char *path, const FileFormat *format, const WriteOptions *options, Error *error) {
    const char *name = strcmp(path, "-") == 0 ? "standard output" : path;
    const size_t name_size = strlen(name) + 1;
    Writer *writer = allocate(1, sizeof *writer + name_size, error);
    if (writer) {
        *writer = (Writer){.options = *options, .format = format, .output.descriptor = -1};
        memcpy(writer->name, name, name_size);
    }
    if (!writer ||
        !(format->encoder ||
          FAIL_CALL(error, ".%s can be read but not written; try .png", format->extension)) ||
        !output_open(&writer->output, path, error)) {
        error_prefix(error, name);
        writer_close(writer);
        return NULL;
    }
    return writer;
}

bool writer_can_discard(const Writer *writer) {
    return writer->output.temporary != NULL;
}

uint8_t *writer_mask_row(const Writer *writer, int y) {
    return writer->mask + (size_t)y * CEIL_DIV((size_t)writer->image.width, 8);
}

/* Side files need a file to lie beside. */
static unsigned carried_kinds(const Writer *writer) {
    return writer->format->carries & ~(writer_can_discard(writer) ? 0 : CARRIES(BLOB_SIDE_FILE));
}

const char *writer_stand_in(const Writer *writer) {
    return writer->stand_in;
}

bool writer_use(Writer *writer, const Encoder *encoder, const Metadata *metadata, Error *error) {
    if (encoder != writer->encoder) {
        release_encoder(writer);
        writer->encoder = encoder;
        writer->state = allocate_zeroed(1, encoder->state_size, error);
    }
    return writer->state && (!encoder->begin || encoder->begin(writer, metadata, error));
}

void writer_share_memory(Writer *writer, size_t used_by_others) {
    writer->used_by_others = used_by_others;
}

WriterNeeds writer_needs(const Writer *writer) {
    return writer ? writer->needs : (WriterNeeds){.row_multiple = 1};
}

void writer_note_loss(const Writer *writer, const char *label, const char *cause) {
    note(writer->options.notes, "%s: %s is left out, since %s", writer->name, label, cause);
}

bool writer_claim(Writer *writer, size_t bytes, Error *error) {
    writer->needs.held = bytes;
    return memory_check(size_sum(writer->used_by_others, bytes), writer->options.max_memory, error);
}

bool writer_hold_pixels(Writer *writer, size_t extra, Error *error) {
    const size_t size = image_bytes(&writer->image);
    writer->needs = (WriterNeeds){.row_multiple = 1};
    if (!writer_claim(writer, size_sum(size, extra), error)) {
        return false;
    }
    writer->pixels = allocate(size, 1, error);
    return writer->pixels != NULL;
}

/* In a file that is named as one picture, further pictures would lie unseen behind the first. */
static bool takes_frame(const Writer *writer, const Metadata *metadata) {
    const unsigned holds = writer->format->holds;
    return writer->frames == 0 || (holds & HOLDS_FRAMES) ||
           ((holds & HOLDS_STACKS) && !metadata->starts_unit) ||
           ((holds & FORMS_STREAMS) &&
            (!output_is_seekable(&writer->output) || !format_named(path_extension(writer->name))));
}

static bool check_frame(const Writer *writer, const ImageFormat *image, const Metadata *metadata,
                        Error *error) {
    const FileFormat *format = writer->format;
    const int colours = image->channels - image->has_alpha;
    if (!takes_frame(writer, metadata)) {
        return FAIL(error, ".%s holds one image and the input has more; %s%s", format->extension,
                    metadata->starts_unit ? "pick one with --hdu, or write .fits"
                                          : ".tif, .fits, .npy, .pam, .ppm and .pgm hold several",
                    format->holds & FORMS_STREAMS ? ", or send them one after the other to -o -" : "");
    }
    const bool has_inks = metadata->colours == 4 && image->channels <= format_ink_channels(format);
    return colours == 1 || colours == 3 || has_inks || (format->holds & HOLDS_ANY_CHANNELS) ||
           FAIL(error, ".%s cannot hold %d channels; .npy, .tif and .pam can", format->extension,
                image->channels);
}

bool writer_begin_frame(Writer *writer, const ImageFormat *image, const Metadata *metadata, Error *error) {
    static const Metadata none;
    metadata = metadata ? metadata : &none;
    if (!check_frame(writer, image, metadata, error)) {
        return FAIL_IN(error, writer->name);
    }
    writer->frames++;
    writer->image = *image;
    writer->needs = (WriterNeeds){.row_multiple = 1, .order = true, .per_row = row_bytes(image)};
    writer->metadata = metadata;
    const bool has_side_files = writer->frames == 1 && (carried_kinds(writer) & CARRIES(BLOB_SIDE_FILE));
    return (writer_use(writer, writer->format->encoder, metadata, error) &&
            (!has_side_files || side_files_write(&writer->side_files, metadata, writer->name, error))) ||
           FAIL_IN(error, writer->name);
}

bool writer_encode(Writer *writer, const Rows *rows, Buffer *encoded, Error *error) {
    encoded->size = encoded->refused = 0;
    if (writer->pixels) {
        const size_t size = row_bytes(&writer->image);
        for (size_t y = 0; y < (size_t)rows->count; y++) {
            memcpy(writer->pixels + ((size_t)rows->first + y) * size, rows->data + y * rows->stride, size);
        }
        return true;
    }
    return !writer->encoder->encode ||
           (writer->encoder->encode(writer, rows, encoded, error) && buffer_check(encoded, error)) ||
           FAIL_IN(error, writer->name);
}

bool writer_append(Writer *writer, const Rows *rows, Buffer *encoded, Error *error) {
    if (!writer->needs.order) {
        return true;
    }
    return (writer->encoder->append ? writer->encoder->append(writer, rows, encoded, error)
                                    : output_write(&writer->output, encoded->data, encoded->size, error)) ||
           FAIL_IN(error, writer->name);
}

bool writer_end_frame(Writer *writer, Error *error) {
    const bool ok = !writer->encoder->end || writer->encoder->end(writer, error);
    free(writer->pixels);
    free(writer->mask);
    writer->pixels = writer->mask = NULL;
    if (ok) {
        metadata_note_losses(writer->metadata, carried_kinds(writer), writer->format->extension,
                             writer->options.notes);
    }
    return ok || FAIL_IN(error, writer->name);
}

bool writer_commit(Writer *writer, Error *error) {
    const bool unfinished = writer->state && writer->encoder->finish;
    const bool has_side_files =
                   !writer->options.has_no_side_files && (carried_kinds(writer) & CARRIES(BLOB_SIDE_FILE)),
               replaces = writer->output.replaces;
    return ((!unfinished || writer->encoder->finish(writer, error)) &&
            output_commit(&writer->output, error) &&
            (!has_side_files || side_files_commit(&writer->side_files, writer->name, replaces, error))) ||
           FAIL_IN(error, writer->name);
}

void writer_close(Writer *writer) {
    if (writer) {
        release_encoder(writer);
        output_close(&writer->output);
        side_files_close(&writer->side_files);
        free(writer->pixels);
        free(writer->mask);
        free(writer);
    }
}
