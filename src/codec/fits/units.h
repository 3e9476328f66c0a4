/* A FITS file is a row of units, each a header of cards and then data. */
#pragma once

#include "codec/io/input.h"
#include "codec/metadata/cards.h"

enum { FITS_BLOCK = 2880, FITS_MOST_AXES = 9 };
enum { UNSIGNED_ZERO = 32768 }; /* the BZERO by which signed 16-bit samples stand for unsigned ones */

/* FITS states a type as its number of bits, which is negative for floats. */
static inline int bitpix_of(SampleType type) {
    return (int)sample_size(type) * (sample_is_float(type) ? -8 : 8);
}

/* Start from {0}, and free the cards. */
typedef struct {
    int number;                /* from 0 */
    uint64_t at, data_at, end; /* the end is that of its last block, which the file may not have filled */
    Buffer cards;
    char name[CARD_SIZE];
    bool has_data, is_image;
    /* Of an image. A compressed one is stored as a table, whose rows are its tiles. */
    bool is_compressed;
    SampleType type; /* of the stored samples */
    int axes;
    int64_t sides[FITS_MOST_AXES];
} FitsUnit;

/* Reads the header of the unit that starts at `at`, and checks that the file holds its data. */
bool unit_read(Input *input, uint64_t at, int number, size_t max_memory, FitsUnit *unit, Error *error);

/* An `index` above 0 follows the key, as in NAXIS2. The card is NULL if there is none. */
const char *unit_card(const FitsUnit *unit, const char *key, int index);
double unit_real(const FitsUnit *unit, const char *key, int index, double fallback);

/* Units that go from the input to the output unchanged, before or after a filtered one. */
typedef enum { UNITS_BEFORE = 1, UNITS_AFTER } FitsSide;

typedef struct {
    Input *input;
    uint64_t from, to;
    int with_data; /* how many of them are more than a header */
} FitsUnits;
