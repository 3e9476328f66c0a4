/* A growing list of numbers, held in the narrowest sample type that keeps them exact. */
#pragma once

#include "codec/text/number.h"
#include "core/image.h"

/* Always includes 0. */
typedef struct {
    int64_t low, high;
} WholeRange;

void range_include(WholeRange *range, const int64_t *values, size_t count);
SampleType range_type(WholeRange range);
int64_t range_magnitude(WholeRange range); /* at least 1; 0 if it would be 2^63 */

/* Start from {.max_memory = ...}; free `data`. */
typedef struct {
    uint8_t *data;
    size_t count, capacity, max_memory; /* the last two in bytes */
    SampleType type;                    /* F64 once a number is not whole */
    WholeRange range;
} NumberList;

bool list_add_wholes(NumberList *list, const int64_t *values, size_t count, Error *error);
bool list_add(NumberList *list, const Number *number, Error *error);
bool list_prepend(NumberList *list, const Number *number, Error *error);
void list_drop_first(NumberList *list, size_t count);
