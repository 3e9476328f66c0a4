/* What reading has in common for all formats: frames, resident images, orientation, naming the file. */
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "codec/fits/units.h"
#include "codec/format.h"
#include "codec/metadata/fit.h"
#include "codec/metadata/measurement.h"
#include "codec/metadata/stacks.h"
#include "core/path.h"

enum { SCRATCH_BYTES = 256 << 10, SIGNATURE_SIZE = 12 };

static bool name_failure(const Reader *reader, Error *error) {
    if (reader->input.failure) {
        error_set(error, IMGCONV_FAILED, "cannot read: %s", strerror(reader->input.failure));
    }
    return FAIL_IN(error, reader->name);
}

static void release_decoder(Reader *reader) {
    if (reader->state && reader->decoder->close) {
        reader->decoder->close(reader);
    }
    free(reader->state);
    reader->state = NULL;
}

static void reset_frame(Reader *reader) {
    free(reader->info.pixels);
    metadata_free(&reader->info.metadata);
    reader->info = (ImageInfo){
        .file_format = reader->info.file_format,
        .metadata = metadata_new(reader->name, reader->options.max_memory, reader->options.notes)};
    reader->rows_read = 0;
    reader->working_bytes = 0;
    reader->rows_can_fail = reader->finished = false;
}

bool reader_use(Reader *reader, const Decoder *decoder, Error *error) {
    release_decoder(reader);
    reader->decoder = decoder;
    reader->state = allocate_zeroed(1, decoder->state_size, error);
    return reader->state && decoder->open(reader, error);
}

bool reader_peek(Reader *reader, size_t size, const uint8_t **bytes, Error *error) {
    return input_check_left(&reader->input, size, error) &&
           memory_check(size, reader->options.max_memory, error) &&
           (input_peek(&reader->input, size, bytes) >= size || FAIL_TRUNCATED(error));
}

bool reader_load(Reader *reader, Error *error) {
    return input_load(&reader->input, reader->options.max_memory, error);
}

bool reader_set_picture(Reader *reader, int64_t width, int64_t height, int64_t channels, SampleType type,
                        bool has_alpha, Error *error) {
    if (!image_check_size(width, height, channels, error)) {
        return false;
    }
    const int maxval = sample_white(type);
    reader->info.format = (ImageFormat){(int)width, (int)height, (int)channels, type, maxval, has_alpha};
    return true;
}

size_t reader_memory(const Reader *reader) {
    const Input *input = &reader->input;
    const size_t whole_file = input->descriptor < 0 && !input->is_shared ? input->window.size : 0,
                 pixels = reader->info.pixels ? image_bytes(&reader->info.format) : 0;
    return whole_file + pixels + reader->working_bytes + reader->info.metadata.size;
}

bool reader_check_memory(const Reader *reader, size_t more, Error *error) {
    return memory_check(size_sum(reader_memory(reader), more), reader->options.max_memory, error);
}

bool reader_claim(Reader *reader, size_t bytes, Error *error) {
    const bool fits = reader_check_memory(reader, bytes, error);
    reader->working_bytes += fits ? bytes : 0;
    return fits;
}

bool reader_hold_pixels(Reader *reader, size_t extra, Error *error) {
    const size_t size = image_bytes(&reader->info.format);
    if (!reader_check_memory(reader, size_sum(size, extra), error)) {
        return false;
    }
    reader->info.access = ACCESS_RESIDENT;
    reader->info.pixels = allocate(size, 1, error);
    return reader->info.pixels != NULL;
}

Rows reader_all_rows(const Reader *reader) {
    const ImageInfo *info = &reader->info;
    return (Rows){info->pixels, row_bytes(&info->format), 0, info->format.height};
}

bool reader_read_whole(Reader *reader, Error *error) {
    if (!reader_hold_pixels(reader, 0, error)) {
        return false;
    }
    const Rows all = reader_all_rows(reader);
    return reader->decoder->read(reader, &all, error);
}

static bool finish_decoder(Reader *reader, Error *error) {
    const bool pending = !reader->finished && reader->decoder->finish;
    reader->finished = true;
    return !pending || reader->decoder->finish(reader, error);
}

static bool apply_orientation(Reader *reader, Error *error) {
    ImageInfo *info = &reader->info;
    if (!is_turned(&info->metadata)) {
        return true;
    }
    const size_t size = image_bytes(&info->format);
    return reader_check_memory(reader, size_product(size, info->pixels ? 1 : 2), error) &&
           (info->access == ACCESS_RESIDENT || reader_read_whole(reader, error)) &&
           finish_decoder(reader, error) && orient_image(info, error);
}

bool reader_finds_measurement(Reader *reader, const ImageFormat *samples) {
    const Metadata *metadata = &reader->info.metadata;
    reader->declares_measurement |=
        reader->decoder == &fits_decoder ||
        (reader->decoder == &tiff_decoder && metadata_declares_measurement(metadata));
    return is_measurement(samples, metadata, reader->declares_measurement, reader->options.for_picture);
}

/* What is left to do for a frame that its decoder has opened. */
static bool complete_frame(Reader *reader, Error *error) {
    reader->frames++;
    stack_read_axes(&reader->info.metadata, &reader->info.format);
    reader->info.is_measurement = reader_finds_measurement(reader, &reader->info.format);
    return apply_orientation(reader, error);
}

static bool open_first_frame(Reader *reader, Error *error) {
    reset_frame(reader);
    const FileFormat *format = reader->info.file_format =
        format_of_content(&reader->input, reader->name, error);
    if (format && reader->options.unit && format->decoder != &fits_decoder) {
        error_set(error, IMGCONV_FAILED, "--hdu picks a unit of a FITS file, and this is none");
        return name_failure(reader, error);
    }
    if (format && reader->options.width && !(format->holds & HOLDS_DATA)) {
        note(reader->options.notes,
             "--size only gives the shape of a matrix on one line, and does not resize images");
    }
    const bool may_be_map =
        format && reader->options.reads_side_files && (format->carries & CARRIES(BLOB_SIDE_FILE));
    if (!format || (may_be_map && !side_files_read(&reader->info.metadata, error)) ||
        !reader_use(reader, format->decoder, error) || !complete_frame(reader, error) ||
        reader->input.failure) {
        return name_failure(reader, error);
    }
    reader->info.size_is_unproven = !reader->input.seekable;
    return true;
}

Reader *reader_open_input(Input *input, const char *name, const ReadOptions *options, Error *error) {
    const size_t name_size = strlen(name) + 1;
    Reader *reader = allocate_zeroed(1, sizeof *reader + name_size, error);
    if (!reader) {
        input_close(input);
        error_prefix(error, name);
        return NULL;
    }
    memcpy(reader->name, name, name_size);
    reader->options = *options;
    reader->input = *input;
    reader->is_piped = !input->seekable;
    if (!open_first_frame(reader, error)) {
        reader_close(reader);
        return NULL;
    }
    return reader;
}

Reader *reader_open_page(const Reader *reader, uint64_t at, Error *error) {
    const ReadOptions options = {.max_memory = reader->options.max_memory,
                                 .bank_channels = reader->options.bank_channels,
                                 .stored_page = at};
    Input input;
    if (!input_share(&reader->input, &input, error)) {
        input_close(&input);
        return NULL;
    }
    return reader_open_input(&input, reader->name, &options, error);
}

bool reader_can_restart(const Reader *reader) {
    return reader->input.seekable;
}

bool reader_restart(Reader *reader, Error *error) {
    release_decoder(reader);
    input_rewind(&reader->input);
    reader->failure = (Error){0};
    reader->declares_measurement = false;
    reader->frames = 0;
    return open_first_frame(reader, error);
}

Reader *reader_open(const char *path, const ReadOptions *options, Error *error) {
    Input input;
    if (!input_open(&input, path, error)) {
        input_close(&input);
        error_prefix(error, path_of_input(path));
        return NULL;
    }
    return reader_open_input(&input, path_of_input(path), options, error);
}

const ImageInfo *reader_info(const Reader *reader) {
    return &reader->info;
}

const Metadata *reader_fit_metadata(Reader *reader, const Change *change, Error *error) {
    Metadata *metadata = &reader->info.metadata;
    EACH_BLOB_OF (BLOB_FITS_UNITS, blob, metadata) {
        if ((change->strips || !(change->carried & CARRIES(BLOB_FITS_UNITS))) &&
            ((const FitsUnits *)blob->bytes.data)->with_data > 0) {
            reader_leave_out(reader, "the FITS units that are not filtered are left out");
            blob->kind = BLOB_ERASED;
        }
    }
    const char *obstacle = metadata_fit(metadata, change);
    metadata->stack.sides[change->depth_axis] -= change->dropped;
    if (obstacle) {
        error_set(error, IMGCONV_FAILED, "%s: %s; --strip writes the result without %s", reader->name,
                  obstacle, change->dropped ? "that metadata" : "a place");
    }
    return obstacle ? NULL : metadata;
}

Metadata reader_take_metadata(Reader *reader) {
    const Metadata taken = reader->info.metadata;
    reader->info.metadata = metadata_new(reader->name, reader->options.max_memory, reader->options.notes);
    return taken;
}

void reader_leave_out(Reader *reader, const char *format, ...) {
    char text[sizeof reader->lost_part];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    READER_NOTE(reader, "%s", text);
    if (!*reader->lost_part) {
        memcpy(reader->lost_part, text, sizeof text);
    }
}

const char *reader_lost_part(const Reader *reader) {
    return *reader->lost_part ? reader->lost_part : NULL;
}

bool reader_skips_frames(const Reader *reader) {
    return reader->has_more_frames;
}

bool reader_read(Reader *reader, const Rows *rows, Error *error) {
    const ImageInfo *info = &reader->info;
    if (info->access == ACCESS_RESIDENT) {
        const size_t size = row_bytes(&info->format);
        for (size_t y = 0; y < (size_t)rows->count; y++) {
            memcpy(rows->data + y * rows->stride, info->pixels + ((size_t)rows->first + y) * size, size);
        }
        return true;
    }
    if (reader->failure.status != IMGCONV_OK) {
        *error = reader->failure;
        return false;
    }
    int before = atomic_load(&reader->rows_read);
    if (info->access == ACCESS_SEQUENTIAL && rows->first != before) {
        return FAIL(error, "%s: row %d was asked for out of order", reader->name, rows->first);
    }
    const int end = rows->first + rows->count;
    while (before < end && !atomic_compare_exchange_weak(&reader->rows_read, &before, end)) {
    }
    if (reader->decoder->read(reader, rows, error)) {
        return true;
    }
    name_failure(reader, error);
    if (info->access == ACCESS_SEQUENTIAL) {
        reader->failure = *error;
    }
    return false;
}

static bool read_remaining_rows(Reader *reader, Error *error) {
    const ImageFormat *format = &reader->info.format;
    const size_t size = row_bytes(format);
    const int count = (int)CEIL_DIV(SCRATCH_BYTES, size);
    uint8_t *scratch = allocate((size_t)count, size, error);
    bool ok = scratch || name_failure(reader, error);
    for (int y = reader->rows_read; ok && y < format->height; y += count) {
        ok = reader_read(reader, &(Rows){scratch, size, y, MIN(count, format->height - y)}, error);
    }
    free(scratch);
    return ok;
}

bool reader_finish_frame(Reader *reader, Error *error) {
    if (reader->failure.status != IMGCONV_OK) {
        *error = reader->failure;
        return false;
    }
    const ReadAccess access = reader->info.access;
    if ((access == ACCESS_SEQUENTIAL || (access == ACCESS_RANDOM && reader->rows_can_fail)) &&
        reader->rows_read < reader->info.format.height && !read_remaining_rows(reader, error)) {
        return false;
    }
    return finish_decoder(reader, error) || name_failure(reader, error);
}

static void note_ignored_rest(Reader *reader) {
    reader_leave_out(reader, "what follows the image is no further frame, and is left out");
}

bool reader_next_file(Reader *reader, bool *found, Error *error) {
    const FileFormat *format = reader->info.file_format;
    const uint8_t *head;
    bool skipped_text = false;
    size_t size;
    /* Cameras pad their frames, and those on a network put lines of text between them. */
    while ((size = input_peek(&reader->input, SIGNATURE_SIZE, &head)) > 0 &&
           !(*found = format->recognises(head, size)) && (head[0] <= '~' || head[0] == UINT8_MAX)) {
        skipped_text |= head[0] > ' ' && head[0] <= '~';
        input_advance(&reader->input, 1);
    }
    if (!*found && (size > 0 || skipped_text)) {
        note_ignored_rest(reader);
    }
    return !*found || reader_use(reader, format->decoder, error);
}

bool reader_next_frame(Reader *reader, bool *found, Error *error) {
    *found = false;
    if (!reader_finish_frame(reader, error)) {
        return false;
    }
    const Decoder *decoder = reader->info.file_format->decoder;
    if (!decoder->next) {
        const uint8_t *rest;
        if (!reader->input.seekable && input_peek(&reader->input, 1, &rest) > 0) {
            note_ignored_rest(reader);
        }
        return true;
    }
    reset_frame(reader);
    const bool ok = decoder->next(reader, found, error) && (!*found || complete_frame(reader, error));
    if (!*found) {
        reader->finished = true;
    }
    return (ok && !reader->input.failure) || name_failure(reader, error);
}

void reader_close(Reader *reader) {
    if (reader) {
        release_decoder(reader);
        reset_frame(reader);
        input_close(&reader->input);
        free(reader);
    }
}
