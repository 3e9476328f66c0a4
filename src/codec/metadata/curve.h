/* What a file says of the curve between its samples and light. */
#pragma once

#include "codec/metadata/metadata.h"

/* Whether its ICC profile or its PNG chunks give one that is not sRGB's. */
bool declares_other_curve(const Metadata *metadata);
