/* Synthetic images, the same on every machine. */
#pragma once

#include "core/image.h"
#include "core/memory.h"

typedef enum {
    PATTERN_CHECKERBOARD,
    PATTERN_NOISE,
    PATTERN_CARD,
    /* The rest are matrices, with no scale and no alpha. */
    PATTERN_RAND,      /* glibc's rand() % 256 after srand(seed), on any C library */
    PATTERN_RAMP,      /* c (x + y) in channel c */
    PATTERN_RAMP_BANK, /* (c + k) (x + y) in channel c of filter k; for pattern_save_bank only */
    PATTERN_COUNT
} PatternKind;

extern const char *const pattern_names[PATTERN_COUNT];

typedef struct {
    PatternKind kind;
    int width, height, channels; /* with 2 or 4 channels the last is alpha */
    SampleType type;             /* floats run from 0 to 1, I32 and I64 from 0 to 255 */
    int seed, cell;              /* of noise; the side of a checkerboard's squares */
} Pattern;

/* The pixels lie in `memory`, which grows as needed. */
bool pattern_draw(const Pattern *pattern, Buffer *memory, imgconv_image *image, Error *error);

/* Writes a (filters, channels, height, width) .npy of doubles, as PATTERN_RAMP_BANK. */
bool pattern_save_bank(const Pattern *pattern, int filters, const char *path, Error *error);

uint32_t noise_at(int seed, size_t index);
