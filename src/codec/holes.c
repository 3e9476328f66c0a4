#include "codec/holes.h"

#include <float.h>
#include <stdlib.h>

#include "codec/format.h"
#include "codec/metadata/measurement.h"
#include "codec/metadata/no_data.h"
#include "filter/missing.h"

/* GDAL takes a float for the declared value if it is this near. Towards the end of the type's range, where
 * programs print the value with few digits, the second applies. */
static const double TOLERANCE = 4 * FLT_EPSILON, TOLERANCE_AT_THE_LIMIT = 1e-5;

#define FAIL_UNREADABLE(error, text)                                                                         \
    FAIL(error, "its no-data value '%.*s' is not a number; say --nodata VALUE or --nodata none",             \
         (int)MIN(strcspn(text, "<\r\n"), 40), text)

static int colour_count(const ImageFormat *format) {
    return format->channels - format->has_alpha;
}

/* The reader moves alpha to the end, but the file's declarations count its bands as they are stored. */
static int band_of(const ImageInfo *info, int channel) {
    const int alpha_at = info->metadata.alpha_at;
    return !alpha_at || channel < alpha_at        ? channel
           : channel == info->format.channels - 1 ? alpha_at
                                                  : channel + 1;
}

/* Takes over `mask`, which may be NULL after a failure. */
static bool add_mask(Holes *holes, Reader *mask, double value, Error *error) {
    if (!mask) {
        return false;
    }
    holes->masks[holes->mask_count++] = (HoleMask){mask, value};
    const ImageInfo *info = &holes->reader->info;
    const ImageFormat *own = &mask->info.format;
    if (is_turned(&info->metadata)) {
        return FAIL(error,
                    "its orientation tag would turn it, but not its mask; --nodata none ignores the mask");
    }
    const bool has_one_band = colour_count(own) == 1;
    holes->hides_pixels &= has_one_band;
    return (own->width == info->format.width && own->height == info->format.height &&
            (has_one_band || own->channels == info->format.channels)) ||
           FAIL(error,
                "its mask has another size or other bands than it has; --nodata none ignores the mask");
}

static bool open_mask(Holes *holes, bool ignores, Error *error) {
    Reader *reader = holes->reader;
    char *beside = NULL;
    const bool may_lie_beside = reader->options.reads_side_files && reader->frames == 1 &&
                                (reader->info.file_format->carries & CARRIES(BLOB_SIDE_FILE));
    bool ok = reader->info.mask_at || !may_lie_beside || side_files_find_mask(reader->name, &beside, error);
    if (ignores && (beside || reader->info.mask_at)) {
        reader_leave_out(reader, "its mask is left out, as --nodata none asks");
    } else if (reader->info.mask_at) {
        ok = add_mask(holes, reader_open_page(reader, reader->info.mask_at, error), 0, error);
    } else if (beside) {
        ok = add_mask(holes,
                      reader_open(beside, &(ReadOptions){.max_memory = reader->options.max_memory}, error), 0,
                      error);
    }
    free(beside);
    return ok;
}

/* Where the reader makes other values of the samples, as from a palette, those as stored serve as a mask. */
static bool declare_stored(Holes *holes, const char *text, Error *error) {
    const ImageInfo *info = &holes->reader->info;
    double value;
    if (!no_data_parse(text, &value)) {
        return FAIL_UNREADABLE(error, text);
    }
    if (!info->page_at) {
        return FAIL(error,
                    "its no-data value is for samples that are converted on reading; say --nodata VALUE "
                    "or --nodata none");
    }
    return add_mask(holes, reader_open_page(holes->reader, info->page_at, error), value, error);
}

static bool read_colour(Holes *holes, const char *text, Error *error) {
    const ImageInfo *info = &holes->reader->info;
    const size_t channels = (size_t)info->format.channels;
    if (!(holes->colour = allocate(2 * channels, sizeof(double), error))) {
        return false;
    }
    double *by_band = holes->colour + channels;
    const char *at = text;
    for (size_t band = 0; at && band < channels; band++) {
        at = no_data_parse(at, &by_band[band]);
    }
    for (size_t c = 0; at && c < channels; c++) {
        holes->colour[c] = by_band[band_of(info, (int)c)];
        mark_fits(&info->format, &holes->colour[c]);
    }
    return at || FAIL_UNREADABLE(error, text);
}

/* Sets the mark if all channels declare one value that their samples can have. */
static bool read_values(Holes *holes, const HoleOptions *options, Error *error) {
    const ImageInfo *info = &holes->reader->info;
    const Metadata *metadata = &info->metadata;
    const bool is_converted = metadata->has_new_values || metadata->is_scaled;
    const char *first = options->is_chosen ? NULL : no_data_text(metadata, 0),
               *colour = options->is_chosen || is_converted ? NULL : no_data_colour_text(metadata);
    if (!(holes->values = allocate((size_t)info->format.channels, sizeof(double), error)) ||
        (colour && !read_colour(holes, colour, error)) ||
        (first && is_converted && !declare_stored(holes, first, error))) {
        return false;
    }
    holes->is_marked = true;
    for (int c = 0; c < colour_count(&info->format); c++) {
        const char *text =
            options->is_chosen || is_converted ? NULL : no_data_text(metadata, band_of(info, c));
        double value = options->value;
        if (text && !no_data_parse(text, &value)) {
            return FAIL_UNREADABLE(error, text);
        }
        const bool declares = (text || options->is_chosen) && mark_fits(&info->format, &value);
        holes->values[c] = declares ? value : NAN;
        holes->is_declared |= declares;
        holes->is_marked &= declares && is_mark(holes->values[0], value);
    }
    holes->mark = holes->values[0];
    holes->hides_pixels &= !holes->is_declared;
    const bool is_near_limit = fabs(fabs(holes->mark) / FLT_MAX - 1) < TOLERANCE_AT_THE_LIMIT ||
                               fabs(holes->mark) > DBL_MAX * (1 - TOLERANCE_AT_THE_LIMIT);
    holes->tolerance = options->is_chosen || !sample_is_float(info->format.type) ? 0
                       : is_near_limit                                           ? TOLERANCE_AT_THE_LIMIT
                                                                                 : TOLERANCE;
    return true;
}

/* The mark is just outside the samples' range, so that it widens no sum by much. */
static void choose_spare_mark(Holes *holes) {
    ImageFormat *format = &holes->format;
    holes->mark_is_spare = true;
    if (format->maxval > 0) {
        holes->mark = format->maxval + 1.0;
        format->type = format->type == IMGCONV_U8 ? IMGCONV_U16 : IMGCONV_I32;
    } else if (holes->magnitude > 0) {
        holes->mark = (double)-++holes->magnitude;
        format->type = holes->magnitude <= INT32_MAX ? IMGCONV_I32 : IMGCONV_I64;
    } else {
        holes->mark = (double)INT64_MIN;
    }
}

static bool hides_by_other_samples(const Holes *holes) {
    return holes->mask_count > 0 || holes->colour || holes->alpha_hides;
}

bool holes_open(Holes *holes, Reader *reader, const HoleOptions *options, Error *error) {
    const ImageInfo *info = &reader->info;
    *holes = (Holes){info->format, info->magnitude, .hides_pixels = true, .reader = reader};
    const bool ignores = options->is_chosen && !options->has_value,
               is_float = sample_is_float(info->format.type);
    if (info->is_measurement && info->format.maxval > 0) {
        holes->format.maxval = sample_white(info->format.type); /* 12-bit counts are not shares of 4095 */
    }
    if (!open_mask(holes, ignores, error) || (!ignores && !read_values(holes, options, error))) {
        return false;
    }
    const bool has_common_value = holes->is_marked, has_nan = is_float && info->nan_is_missing && !ignores;
    holes->alpha_hides = options->alpha_may_hide && !ignores && info->format.has_alpha &&
                         info->is_measurement && metadata_is_of_map(&info->metadata);
    holes->is_declared |= hides_by_other_samples(holes);
    if (!has_common_value && (holes->is_declared || (has_nan && options->expects_nan))) {
        holes->is_marked = true;
        holes->mark = NAN;
        if (!is_float) {
            choose_spare_mark(holes);
        }
    }
    holes->watches_nan = has_nan && !holes->is_marked;
    holes->rewrites = holes->watches_nan || hides_by_other_samples(holes) ||
                      (has_common_value ? has_nan && !isnan(holes->mark) : holes->is_declared);
    return true;
}

void holes_close(Holes *holes) {
    for (int i = 0; i < holes->mask_count; i++) {
        reader_close(holes->masks[i].reader);
    }
    free(holes->values);
    free(holes->colour);
    *holes = (Holes){0};
}

size_t holes_memory(const Holes *holes) {
    size_t bytes = 0;
    for (int i = 0; i < holes->mask_count; i++) {
        bytes += reader_memory(holes->masks[i].reader);
    }
    return bytes;
}

/* Defines a function that says whether any of `count` floats is NaN, or lies within `gap` of `mark` without
 * being it. It works on vectors, since every row of a float file passes through it. */
#define DEFINE_FIND_STRAY(name, Real, Whole)                                                                 \
    static bool name(const uint8_t *row, size_t count, Real mark, Real gap) {                                \
        typedef Real Reals __attribute__((vector_size(16)));                                                 \
        typedef Whole Wholes __attribute__((vector_size(16)));                                               \
        const size_t size = count * sizeof(Real);                                                            \
        Wholes usual = ~(Wholes){0};                                                                         \
        for (size_t at = 0; at + sizeof(Reals) <= size; at += sizeof(Reals)) {                               \
            Reals samples;                                                                                   \
            memcpy(&samples, row + at, sizeof samples);                                                      \
            usual &= (samples < mark - gap) | (samples > mark + gap) | (samples == mark);                    \
        }                                                                                                    \
        bool found = memchr(&usual, 0, sizeof usual) != NULL;                                                \
        for (size_t i = size / sizeof(Reals) * sizeof(Reals) / sizeof(Real); i < count; i++) {               \
            const Real sample = ((const Real *)row)[i];                                                      \
            found |= !(sample < mark - gap || sample > mark + gap || sample == mark);                        \
        }                                                                                                    \
        return found;                                                                                        \
    }

DEFINE_FIND_STRAY(find_stray_float, float, int32_t)
DEFINE_FIND_STRAY(find_stray_double, double, int64_t)

/* Without its sign bit, a float16 plus 0x3FF carries into that bit only if it is a NaN. Four are tested at
 * once.
 */
static bool find_nan_f16(const uint8_t *row, size_t count) {
    const uint64_t each = 0x0001000100010001;
    uint64_t carried = 0;
    for (size_t at = 0; at < 2 * count; at += sizeof carried) {
        uint64_t four = 0;
        if (at + sizeof four <= 2 * count) {
            memcpy(&four, row + at, sizeof four);
        } else {
            memcpy(&four, row + at, 2 * count - at);
        }
        carried |= (four & 0x7FFF * each) + 0x3FF * each;
    }
    return (carried & 0x8000 * each) != 0;
}

/* For a row of floats whose channels have one mark, or none. */
static bool has_stray(const Holes *holes, const uint8_t *row) {
    const size_t count = row_samples(&holes->format);
    const double mark = holes->is_marked ? holes->mark : 0,
                 gap = isinf(mark) ? 0 : fabs(mark) * holes->tolerance;
    if (holes->format.type == IMGCONV_F16) { /* no other value is as near to the mark as the gap */
        return find_nan_f16(row, count);
    }
    return holes->format.type == IMGCONV_F32 ? find_stray_float(row, count, (float)mark, (float)gap)
                                             : find_stray_double(row, count, mark, gap);
}

static bool is_declared_value(const Holes *holes, double declared, double value) {
    return value == declared ||
           (isfinite(declared) && fabs(value - declared) <= fabs(declared) * holes->tolerance);
}

/* Copies a row as the reader gave it to one of the holes' format, with the mark in every hole. */
static void mark_row(const Holes *holes, uint8_t *to, const uint8_t *from, uint8_t *const *mask_rows) {
    const ImageFormat *format = &holes->reader->info.format;
    const size_t channels = (size_t)format->channels, colours = (size_t)colour_count(format);
    for (size_t x = 0, first = 0; x < (size_t)format->width; x++, first += channels) {
        bool is_hidden = holes->colour != NULL;
        for (size_t c = 0; is_hidden && c < channels; c++) {
            is_hidden = is_mark(holes->colour[c], load_real(from, format->type, first + c));
        }
        is_hidden |= holes->alpha_hides && load_real(from, format->type, first + colours) == 0;
        for (size_t c = 0; c < channels; c++) {
            const double value = load_real(from, format->type, first + c);
            bool is_missing = c < colours && (is_hidden || isnan(value) ||
                                              is_declared_value(holes, holes->values[c], value));
            for (int i = 0; c < colours && i < holes->mask_count; i++) {
                const ImageFormat *mask = &holes->masks[i].reader->info.format;
                const size_t place = x * (size_t)mask->channels + (colour_count(mask) == 1 ? 0 : c);
                is_missing |= load_real(mask_rows[i], mask->type, place) == holes->masks[i].value;
            }
            if (is_missing || format->type != holes->format.type) {
                store_exactly(to, holes->format.type, first + c, is_missing ? holes->mark : value);
            }
        }
    }
}

static bool mark_rows(Holes *holes, const Rows *rows, Error *error) {
    const ImageFormat *format = &holes->reader->info.format;
    const bool has_one_mark =
        !hides_by_other_samples(holes) && sample_is_float(format->type) && !isnan(holes->mark);
    uint8_t *copy = allocate_briefly(row_bytes(format), 1, error), *mask_rows[MOST_HOLE_MASKS] = {0};
    bool ok = copy != NULL;
    for (int i = 0; ok && i < holes->mask_count; i++) {
        ok = (mask_rows[i] = allocate_briefly(row_bytes(&holes->masks[i].reader->info.format), 1, error)) !=
             NULL;
    }
    for (int y = 0; ok && y < rows->count; y++) {
        uint8_t *row = rows->data + (size_t)y * rows->stride;
        for (int i = 0; ok && i < holes->mask_count; i++) {
            Reader *mask = holes->masks[i].reader;
            ok = reader_read(mask, &(Rows){mask_rows[i], row_bytes(&mask->info.format), rows->first + y, 1},
                             error);
        }
        if (ok && (!has_one_mark || has_stray(holes, row))) {
            mark_row(holes, row, memcpy(copy, row, row_bytes(format)), mask_rows);
        }
    }
    free(copy);
    for (int i = 0; i < MOST_HOLE_MASKS; i++) {
        free(mask_rows[i]);
    }
    return ok;
}

bool holes_read(Holes *holes, const Rows *rows, Error *error) {
    if (!reader_read(holes->reader, rows, error)) {
        return false;
    }
    for (int y = 0; holes->watches_nan && y < rows->count; y++) {
        if (has_stray(holes, rows->data + (size_t)y * rows->stride)) {
            holes->met_nan = true;
            return FAIL(error, "row %d holds a NaN that was not planned for", rows->first + y);
        }
    }
    return holes->watches_nan || !holes->rewrites || mark_rows(holes, rows, error);
}
