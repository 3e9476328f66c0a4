/* Numbers to and from text, exactly and whatever the locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    double real; /* always set, correctly rounded */
    bool is_whole;
    int64_t whole;
} Number;

/* Reads a decimal, a fraction, nan or inf from the start of `text`; `point` is the decimal mark. Returns what
 * follows, or NULL if there is no number, or one too large for a double. */
const char *number_parse(const char *text, char point, Number *number);

enum { RUN_BATCH = 512, RUN_OVERREAD = 80 }; /* the latter in bytes past the end of the text */

/* A fast path for a run of short whole numbers, each between two of the same separator. `*at` is the first
 * separator, and moves to the one after the last number taken. Returns how many those are. */
size_t take_whole_numbers(const char **at, int64_t values[RUN_BATCH]);

enum { NUMBER_TEXT_SIZE = 32 };

/* These need NUMBER_TEXT_SIZE bytes, return the end of what they wrote, and do not terminate it. */
char *number_print_whole(char *text, int64_t value);
char *number_print_real(char *text, double value); /* reads back as the same double */
