/* The cards of a FITS header that say where a pixel lies or what its value means. */
#pragma once

#include "codec/metadata/metadata.h"
#include "codec/text/number.h"

/* `card` has CARD_SIZE characters, which need not be terminated. */
bool card_has_key(const char *card, const char *key);
bool card_number(const char *card, Number *number);

void card_fit(Blob *card, Metadata *metadata, const Change *change);

/* A reference pixel that a header with coordinates leaves out is 0. Before that can move, this adds it. */
void cards_add_reference_pixel(Metadata *metadata, const Change *change);
