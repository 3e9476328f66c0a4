/* FITS input: the chosen images of a file, plane by plane, with their rows in the file's order. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "codec/deflate/gzip.h"
#include "codec/fits/samples.h"
#include "codec/fits/tiles.h"

typedef struct {
    FitsUnit unit; /* the image that is being read; all zero before the first */
    FitsUnit next; /* the next image to be read, if `has_next` */
    bool has_next;
    int other_images; /* that have been passed over */
    FitsSamples samples;
    Tiles *tiles;
    int64_t planes, plane;
} FitsReader;

bool fits_recognises(const uint8_t *head, size_t size) {
    return BEGINS_WITH(head, size, "SIMPLE  =");
}

static bool is_chosen(const Reader *reader, const FitsUnit *unit) {
    const FitsReader *fits = reader->state;
    const char *wanted = reader->options.unit;
    if (!wanted) {
        const bool is_first = !fits->unit.is_image;
        return reader->options.takes_all_units || is_first || strcasecmp(unit->name, fits->unit.name) == 0;
    }
    return wanted[strspn(wanted, "0123456789")] ? strcasecmp(unit->name, wanted) == 0
                                                : strtol(wanted, NULL, 10) == unit->number;
}

/* Whether a unit starts at `at`. Zeros or spaces after the last one are padding. */
static bool has_unit_at(Reader *reader, uint64_t at) {
    char head[CARD_SIZE + 1] = "";
    const size_t size = (size_t)MIN(reader->input.size - MIN(at, reader->input.size), CARD_SIZE);
    if (at == 0 ||
        (input_fetch(&reader->input, at, head, size, NULL) && BEGINS_WITH(head, size, "XTENSION"))) {
        return true;
    }
    if (head[strspn(head, " \r\n")]) {
        reader_leave_out(reader, "what follows the last FITS unit is left out");
    }
    return false;
}

/* Looks for the next image to be read, starting with the unit at offset `at`. `passed` gets the units that
 * were skipped on the way, which are all the rest if there is no such image. */
static bool find_next(Reader *reader, uint64_t at, int number, FitsUnits *passed, Error *error) {
    FitsReader *fits = reader->state;
    FitsUnit *unit = &fits->next;
    *passed = (FitsUnits){&reader->input, at, at, 0};
    for (fits->has_next = false; has_unit_at(reader, passed->to); passed->to = unit->end) {
        if (!unit_read(&reader->input, passed->to, number++, reader->options.max_memory, unit, error)) {
            return false;
        }
        if ((fits->has_next = unit->is_image && is_chosen(reader, unit))) {
            break;
        }
        passed->with_data += unit->has_data;
        fits->other_images += unit->is_image;
    }
    return true;
}

static void carry_units(Metadata *metadata, FitsSide side, const FitsUnits *units) {
    if (units->to > units->from) {
        const Blob blob = {BLOB_FITS_UNITS, side, .label = units->with_data ? NULL : "FITS header"};
        metadata_add(metadata, blob, units, sizeof *units);
    }
}

static bool is_among(const char *card, const char *keys) {
    char key[16];
    const size_t length = MIN(strcspn(card, " ="), 8);
    size_t stem = length;
    while (stem > 0 && is_digit(card[stem - 1])) {
        stem--;
    }
    snprintf(key, sizeof key, " %.*s%s ", (int)stem, card, stem < length ? "#" : "");
    return strstr(keys, key) != NULL;
}

/* What describes the storage, and what filtering makes untrue. A # stands for any number. */
static bool is_stale(const char *card, const FitsUnit *unit) {
    static const char storage[] =
        " SIMPLE XTENSION BITPIX NAXIS NAXIS# EXTEND PCOUNT GCOUNT GROUPS BSCALE BZERO "
        "BLANK CHECKSUM DATASUM DATAMIN DATAMAX DATAMEAN GOODMIN GOODMAX GOODMEAN ",
                      tiles[] =
                          " TFIELDS TTYPE# TFORM# THEAP ZIMAGE ZSIMPLE ZTENSION ZEXTEND ZBLOCKED ZBITPIX "
                          "ZNAXIS ZNAXIS# ZTILE# ZCMPTYPE ZNAME# ZVAL# ZMASKCMP ZQUANTIZ ZDITHER# ZPCOUNT "
                          "ZGCOUNT ZHECKSUM ZDATASUM ZSCALE ZZERO ZBLANK ";
    return strspn(card, " ") == CARD_SIZE || is_among(card, storage) ||
           (unit->is_compressed &&
            (is_among(card, tiles) || BEGINS_WITH(card, CARD_SIZE, "EXTNAME = 'COMPRESSED_IMAGE'")));
}

/* The lengths of a cube's further axes travel as cards too. */
static void take_cards(const FitsUnit *unit, Metadata *metadata) {
    char card[2 * CARD_SIZE];
    metadata->stack.is_stated = true;
    for (int i = unit->axes - 1; i >= 2; i--) {
        stack_add_axis(&metadata->stack, i == 2 ? 'Z' : 'N', unit->sides[i]);
    }
    for (int i = 2; i < unit->axes; i++) {
        snprintf(card, sizeof card, "NAXIS%-3d= %-*lld", i + 1, CARD_SIZE, (long long)unit->sides[i]);
        metadata_add(metadata, (Blob){BLOB_FITS_CARD, .label = "", .is_essential = true}, card, CARD_SIZE);
    }
    for (size_t at = 0; at < unit->cards.size; at += CARD_SIZE) {
        snprintf(card, sizeof card, "%-*.*s", CARD_SIZE, CARD_SIZE, (const char *)unit->cards.data + at);
        if (!is_stale(card, unit)) {
            metadata_add(metadata, (Blob){BLOB_FITS_CARD, .is_essential = card_has_key(card, "BUNIT")}, card,
                         CARD_SIZE);
        }
    }
}

static bool show_plane(Reader *reader, Error *error) {
    const FitsReader *fits = reader->state;
    const FitsUnit *unit = &fits->unit;
    const FitsSamples *samples = &fits->samples;
    ImageInfo *info = &reader->info;
    if (!reader_set_picture(reader, unit->sides[0], unit->axes > 1 ? unit->sides[1] : 1, 1, samples->physical,
                            false, error)) {
        return false;
    }
    info->format.maxval *= !sample_is_float(samples->physical);
    info->magnitude = samples->magnitude;
    info->access = unit->is_compressed ? ACCESS_SEQUENTIAL : ACCESS_RANDOM;
    info->nan_is_missing = true;
    if (samples->has_blank && !sample_is_float(samples->physical)) {
        char text[NUMBER_TEXT_SIZE];
        const char *end = number_print_real(text, (double)samples->blank * samples->scale + samples->zero);
        metadata_add(&info->metadata, (Blob){.kind = BLOB_NO_DATA}, text, (size_t)(end - text));
    }
    return !unit->is_compressed ||
           reader_claim(reader, tiles_memory(unit, reader->options.max_memory), error);
}

/* Moves to the image that find_next has found. */
static bool enter_next(Reader *reader, Error *error) {
    FitsReader *fits = reader->state;
    Metadata *metadata = &reader->info.metadata;
    const FitsUnit *unit = &fits->unit;
    tiles_close(fits->tiles);
    fits->tiles = NULL;
    buffer_free(&fits->unit.cards);
    fits->unit = fits->next;
    fits->next = (FitsUnit){0};
    size_t planes = 1;
    for (int i = 2; i < MIN(unit->axes, FITS_MOST_AXES); i++) {
        planes = size_product(planes, (size_t)unit->sides[i]);
    }
    if (unit->axes > FITS_MOST_AXES || planes > INT32_MAX) {
        return FAIL(error, "the image is over the limit of %d axes and %d planes", FITS_MOST_AXES, INT32_MAX);
    }
    fits->planes = (int64_t)planes;
    fits->plane = 0;
    fits->samples = fits_samples_of(unit);
    FitsUnits after;
    if (!find_next(reader, unit->end, unit->number + 1, &after, error)) {
        return false;
    }
    carry_units(metadata, UNITS_AFTER, &after);
    metadata->starts_unit = true;
    metadata->has_one_axis = unit->axes == 1;
    metadata->has_more_units = fits->has_next || after.to > after.from;
    take_cards(unit, metadata);
    if (!fits->has_next && fits->other_images > 0 && !reader->options.unit) {
        READER_NOTE(reader, "%d image%s of another name %s not filtered; --hdu picks one", fits->other_images,
                    fits->other_images > 1 ? "s" : "", fits->other_images > 1 ? "are" : "is");
    }
    return show_plane(reader, error) &&
           (!unit->is_compressed || (fits->tiles = tiles_open(reader, unit, error)));
}

static bool open_fits(Reader *reader, Error *error) {
    FitsReader *fits = reader->state;
    Input *input = &reader->input;
    if ((reader->info.file_format->holds & HOLDS_GZIP) &&
        !gzip_expand(input, fits_recognises,
                     "gzip files are supported only if they hold FITS; unpack it first", error)) {
        return false;
    }
    FitsUnits before;
    if (((!input->seekable || input->origin > 0) && !reader_load(reader, error)) ||
        !find_next(reader, 0, 0, &before, error)) {
        return false;
    }
    if (!fits->has_next) {
        return reader->options.unit
                   ? FAIL(error, "--hdu %s names no image of this FITS file", reader->options.unit)
                   : FAIL(error, "the FITS file holds no image, or is truncated before it");
    }
    /* To compress a file's first unit, fpack puts an empty one before it. */
    if (fits->next.number != 1 || before.with_data > 0 || !unit_card(&fits->next, "ZSIMPLE", 0)) {
        carry_units(&reader->info.metadata, UNITS_BEFORE, &before);
    }
    return enter_next(reader, error);
}

static bool read_rows(Reader *reader, const Rows *rows, Error *error) {
    const FitsReader *fits = reader->state;
    const ImageFormat *format = &reader->info.format;
    const int together = rows->stride == row_bytes(format) ? rows->count : 1;
    const size_t count = (size_t)together * (size_t)format->width, size = sample_size(fits->samples.stored);
    for (int y = 0; y < rows->count; y += together) {
        uint8_t *to = rows->data + (size_t)y * rows->stride,
                *stored = to + count * (sample_size(format->type) - size);
        const uint64_t row = (uint64_t)(fits->plane * format->height + rows->first + y);
        if (fits->tiles
                ? !tiles_read(fits->tiles, (int64_t)row, together, stored, error)
                : !input_fetch(&reader->input, fits->unit.data_at + row * (size_t)format->width * size,
                               stored, count * size, error)) {
            return false;
        }
        copy_in_order(stored, stored, count, size, fits->tiles ? HOST_IS_BIG_ENDIAN : true);
        fits_make_physical(&fits->samples, to, stored, count);
    }
    return true;
}

static bool next_plane(Reader *reader, bool *found, Error *error) {
    FitsReader *fits = reader->state;
    const bool stays = ++fits->plane < fits->planes;
    *found = stays || fits->has_next;
    return !*found || (stays ? show_plane : enter_next)(reader, error);
}

static void close_fits(Reader *reader) {
    FitsReader *fits = reader->state;
    tiles_close(fits->tiles);
    buffer_free(&fits->unit.cards);
    buffer_free(&fits->next.cards);
}

const Decoder fits_decoder = {.state_size = sizeof(FitsReader),
                              .open = open_fits,
                              .read = read_rows,
                              .next = next_plane,
                              .close = close_fits};
