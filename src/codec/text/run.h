/* The fast path of the text reader: short whole numbers, each between two of the same separator. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { RUN_BATCH = 512, RUN_OVERREAD = 80 }; /* the latter in bytes past the end of the text */

/* `*at` is the first separator, and moves to the one after the last number taken. Returns how many those are.
 */
size_t take_whole_numbers(const char **at, int64_t values[RUN_BATCH]);
