#include "codec/fits/units.h"

#include <stdio.h>

#include "codec/io/bytes.h"

enum { MOST_STATED_AXES = 999 };

const char *unit_card(const FitsUnit *unit, const char *key, int index) {
    char whole_key[32];
    snprintf(whole_key, sizeof whole_key, "%s%.0d", key, index);
    for (size_t at = 0; at < unit->cards.size; at += CARD_SIZE) {
        if (card_has_key((const char *)unit->cards.data + at, whole_key)) {
            return (const char *)unit->cards.data + at;
        }
    }
    return NULL;
}

double unit_real(const FitsUnit *unit, const char *key, int index, double fallback) {
    const char *card = unit_card(unit, key, index);
    Number number;
    return card && card_number(card, &number) ? number.real : fallback;
}

/* Without its quotation marks and the spaces that pad it; "" if the card is missing. */
static void unit_text(const FitsUnit *unit, const char *key, char text[CARD_SIZE]) {
    const char *card = unit_card(unit, key, 0), *start = card ? memchr(card, '\'', CARD_SIZE) : NULL;
    const char *end = start ? memchr(start + 1, '\'', (size_t)(card + CARD_SIZE - start - 1)) : NULL;
    while (end && end[-1] == ' ') {
        end--;
    }
    snprintf(text, CARD_SIZE, "%.*s", end ? (int)(end - start - 1) : 0, end ? start + 1 : "");
}

static bool read_cards(Input *input, size_t max_memory, FitsUnit *unit, Error *error) {
    unit->cards.size = 0;
    for (unit->data_at = unit->at;;) {
        char block[FITS_BLOCK];
        if (!memory_check(2 * unit->cards.size, max_memory, error) ||
            !input_fetch(input, unit->data_at, block, sizeof block, error)) {
            return false;
        }
        unit->data_at += sizeof block;
        size_t size = 0;
        while (size < sizeof block && !card_has_key(block + size, "END")) {
            size += CARD_SIZE;
        }
        if (!buffer_append(&unit->cards, block, size, error)) {
            return false;
        }
        if (size < sizeof block) {
            return true;
        }
    }
}

/* A count that the header must state, unless `fallback` is not negative. */
static bool read_count(const FitsUnit *unit, const char *key, int index, int64_t fallback, int64_t *count,
                       Error *error) {
    const char *card = unit_card(unit, key, index);
    Number number = {.is_whole = true, .whole = fallback};
    const bool is_count = (!card || card_number(card, &number)) && number.is_whole && number.whole >= 0;
    *count = number.whole;
    return is_count ||
           FAIL(error, "the header of FITS unit %d has no valid %s%.0d", unit->number, key, index);
}

static bool find_type(double bitpix, SampleType *type) {
    static const SampleType types[] = {IMGCONV_U8,  IMGCONV_I16, IMGCONV_I32,
                                       IMGCONV_I64, IMGCONV_F32, IMGCONV_F64};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (bitpix_of(*type = types[i]) == bitpix) {
            return true;
        }
    }
    return false;
}

/* Reads the type and the axes from BITPIX and NAXIS, or from the keys that a compressed image has for them.
 * In random groups the first axis is 0 and does not count, though the others do. */
static bool read_shape(FitsUnit *unit, const char *bits_key, const char *axes_key, size_t *samples,
                       Error *error) {
    int64_t axes;
    if (!find_type(unit_real(unit, bits_key, 0, 0), &unit->type)) {
        return FAIL(error, "the header of FITS unit %d has no valid %s", unit->number, bits_key);
    }
    if (!read_count(unit, axes_key, 0, -1, &axes, error)) {
        return false;
    }
    unit->axes = (int)MIN(axes, MOST_STATED_AXES);
    *samples = axes > 0;
    for (int i = 0; i < unit->axes; i++) {
        int64_t *side = &unit->sides[MIN(i, FITS_MOST_AXES - 1)];
        if (!read_count(unit, axes_key, i + 1, -1, side, error)) {
            return false;
        }
        const bool is_grouped = i == 0 && *side == 0 && unit_card(unit, "GROUPS", 0);
        *samples = is_grouped ? *samples : size_product(*samples, (size_t)*side);
    }
    return true;
}

bool unit_read(Input *input, uint64_t at, int number, size_t max_memory, FitsUnit *unit, Error *error) {
    *unit = (FitsUnit){number, at, .cards = unit->cards};
    size_t samples;
    int64_t parameters, groups;
    if (!read_cards(input, max_memory, unit, error) ||
        !read_shape(unit, "BITPIX", "NAXIS", &samples, error) ||
        !read_count(unit, "PCOUNT", 0, 0, &parameters, error) ||
        !read_count(unit, "GCOUNT", 0, 1, &groups, error)) {
        return false;
    }
    char kind[CARD_SIZE];
    unit_text(unit, "XTENSION", kind);
    const bool is_array = number == 0 ? unit->sides[0] > 0 : strcmp(kind, "IMAGE") == 0;
    const size_t count =
                     is_array ? samples : size_product(size_sum(samples, (size_t)parameters), (size_t)groups),
                 bytes = size_product(count, sample_size(unit->type));
    if (bytes > input->size - unit->data_at) {
        return FAIL_TRUNCATED(error);
    }
    unit->end = unit->data_at + ROUND_UP(bytes, FITS_BLOCK);
    unit->has_data = bytes > 0;
    unit->is_compressed = strcmp(kind, "BINTABLE") == 0 && unit_card(unit, "ZIMAGE", 0);
    if (unit->is_compressed && !read_shape(unit, "ZBITPIX", "ZNAXIS", &samples, error)) {
        return false;
    }
    unit->is_image = (is_array || unit->is_compressed) && samples > 0;
    unit_text(unit, "EXTNAME", unit->name);
    if (number == 0 && !*unit->name) {
        strcpy(unit->name, "PRIMARY");
    }
    return true;
}
