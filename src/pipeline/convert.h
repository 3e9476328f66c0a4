/* Fitting a result to what the output can hold. */
#pragma once

#include "backend/host_rows.h"

bool conversion_is_needed(const ImageFormat *from, const ImageFormat *to);

/* Notes what a file of this extension loses. Fails if channels must go and there are too many for colours. */
bool conversion_check(const ImageFormat *from, const ImageFormat *to, const char *extension,
                      const Notes *notes, Error *error);

/* Alpha is dropped over white, colour becomes Rec. 601 luma, and samples are rescaled if both sides have a
 * maxval. */
void convert_rows(const InstructionSet *set, const Conversion *conversion, const Rows *in, const Rows *out);
