#include "codec/metadata/cards.h"

#include <stdio.h>

#include "codec/io/bytes.h"

enum { KEY_SIZE = 8 };

bool card_has_key(const char *card, const char *key) {
    const size_t length = strlen(key);
    return strncmp(card, key, length) == 0 && (length == KEY_SIZE || card[length] == ' ');
}

/* Where a card's value starts and ends, if it is one word. */
static void find_value(const char *card, size_t *start, size_t *end) {
    for (*start = KEY_SIZE + 1; *start < CARD_SIZE && card[*start] == ' '; ++*start) {
    }
    for (*end = *start; *end < CARD_SIZE && !strchr(" /", card[*end]); ++*end) {
    }
}

bool card_number(const char *card, Number *number) {
    size_t start, end;
    find_value(card, &start, &end);
    char word[CARD_SIZE];
    snprintf(word, sizeof word, "%.*s", (int)(end - start), card + start);
    const char *rest = card[KEY_SIZE] == '=' ? number_parse(word, '.', number) : NULL;
    return rest && !*rest;
}

static bool add_to_card(Blob *card, int amount) {
    Number number;
    if (!card_number(blob_text(card), &number)) {
        return false;
    }
    char digits[NUMBER_TEXT_SIZE + 1], text[CARD_SIZE];
    *number_print_real(digits, number.real + amount) = '\0';
    char *exponent = strchr(digits, 'e');
    if (exponent) {
        *exponent = 'E';
    }
    size_t start, end;
    find_value(blob_text(card), &start, &end);
    const int size = snprintf(text, sizeof text, " %*s", CARD_NUMBER_END - CARD_VALUE_AT, digits);
    blob_replace(card, KEY_SIZE + 1, end, text, (size_t)size);
    return true;
}

/* FITS numbers its axes from 1, the fastest first. */
static int fits_depth_axis(const Metadata *metadata, const Change *change) {
    return 2 + metadata->stack.count - change->depth_axis;
}

/* How much a card's value changes when the origin moves. A letter may follow the axis, for a second system of
 * coordinates. CNPIX is the image's corner on a photographic plate. */
static int shift_of(const char *card, const Metadata *metadata, const Change *change) {
    const char depth_axis = (char)('0' + fits_depth_axis(metadata, change));
    if (BEGINS_WITH(card, CARD_SIZE, "NAXIS")) {
        return card[strlen("NAXIS")] == depth_axis ? -change->dropped : 0;
    }
    static const struct {
        const char *key;
        int sign;
    } origins[] = {{"CRPIX", -1}, {"LTV", -1}, {"CNPIX", 1}};
    for (size_t i = 0; i < COUNT_OF(origins); i++) {
        const char *axis = card + strlen(origins[i].key);
        if (strncmp(card, origins[i].key, strlen(origins[i].key)) == 0 && !is_digit(axis[1])) {
            return origins[i].sign * (*axis == '1'          ? change->left
                                      : *axis == '2'        ? change->top
                                      : *axis == depth_axis ? change->front
                                                            : 0);
        }
    }
    return 0;
}

/* Such a table lies in another unit, and is indexed by the pixels of the whole image. */
static bool names_distortion_table(const char *card) {
    const bool is_distortion =
        BEGINS_WITH(card, CARD_SIZE, "CPDIS") || BEGINS_WITH(card, CARD_SIZE, "D2IMDIS");
    return (is_distortion && strcasestr(card, "'Lookup")) || card_has_key(card, "AXISCORR");
}

static bool is_section(const char *card) {
    static const char *const keys[] = {"DATASEC", "TRIMSEC", "BIASSEC", "CCDSEC", "DETSEC", "AMPSEC"};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        found |= card_has_key(card, keys[i]);
    }
    return found;
}

static bool has_card(const Metadata *metadata, const char *stem, int axis) {
    char key[2 * KEY_SIZE];
    snprintf(key, sizeof key, "%s%d", stem, axis);
    bool found = false;
    EACH_BLOB_OF (BLOB_FITS_CARD, blob, metadata) {
        found |= card_has_key(blob_text(blob), key);
    }
    return found;
}

void card_fit(Blob *card, Metadata *metadata, const Change *change) {
    const char *text = blob_text(card);
    const int shift = shift_of(text, metadata, change);
    if (shift != 0) {
        if (!add_to_card(card, shift)) {
            obstruct(metadata, card, change,
                     "its reference pixel is not a number, so its origin cannot be moved");
        }
    } else if ((change->left || change->top) && names_distortion_table(text)) {
        obstruct(metadata, card, change,
                 "its distortion tables cannot follow the origin that --border valid moves");
    } else if ((change->left || change->top) && card_has_key(text, "INHERIT") &&
               text[CARD_NUMBER_END - 1] == 'T' && !has_card(metadata, "CRPIX", 1)) {
        obstruct(metadata, card, change,
                 "it may inherit its place from the primary header, whose origin cannot be moved");
    } else if (is_resized(change) && is_section(text)) {
        card->label = "FITS sections";
        blob_mark_unfit(card);
    } else if (is_rescaled(metadata, change) && card_has_key(text, "BUNIT")) {
        card->label = "FITS unit";
        blob_mark_unfit(card);
    }
}

void cards_add_reference_pixel(Metadata *metadata, const Change *change) {
    const int axes[] = {1, 2, fits_depth_axis(metadata, change)};
    for (int i = 0; i < 3; i++) {
        const int axis = axes[i];
        const bool moves = i < 2 ? change->left || change->top : change->front > 0;
        if (moves && !has_card(metadata, "CRPIX", axis) &&
            (has_card(metadata, "CRVAL", axis) || has_card(metadata, "CDELT", axis))) {
            char card[2 * CARD_SIZE];
            snprintf(card, sizeof card, "CRPIX%d  = %-*s", axis, CARD_SIZE, "0");
            metadata_add(metadata, (Blob){.kind = BLOB_FITS_CARD}, card, CARD_SIZE);
        }
    }
}
