/* Allocation with checked sizes. Blocks are released with free(). */
#pragma once

#include <stdint.h>

#include "core/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(value, step) (((value) + (step)-1) / (step))
#define ROUND_UP(value, step) (CEIL_DIV(value, step) * (step))

/* How many times `count` grows when it is rounded up. */
static inline double padding_factor(size_t count, size_t step) {
    const size_t padded = ROUND_UP(count, step);
    return (double)padded / (double)count;
}

/* These saturate at SIZE_MAX, which no allocation or limit accepts. */
size_t size_product(size_t a, size_t b);
size_t size_sum(size_t a, size_t b);

/* count * size bytes, aligned to 64. */
void *allocate(size_t count, size_t size, Error *error);
void *allocate_zeroed(size_t count, size_t size, Error *error);

/* Without the alignment, for a block that is freed and taken again and again: glibc seldom reuses the room of
 * an aligned block for another of its size, so the heap would grow. */
void *allocate_briefly(size_t count, size_t size, Error *error);

char *copy_text(const char *text, Error *error);
char *format_text(Error *error, const char *format, ...) PRINTF_LIKE(2);

/* Fails with a message that names --max-memory. */
bool memory_check(size_t needed, size_t limit, Error *error);
bool is_memory_limit(const Error *error);

/* A block that only grows, aligned to 64. Start from {0}. */
typedef struct {
    uint8_t *data;
    size_t size, capacity;
} Buffer;

/* Makes room for `capacity` bytes and keeps the first `size`. */
bool buffer_reserve(Buffer *buffer, size_t capacity, Error *error);
bool buffer_append(Buffer *buffer, const void *bytes, size_t count, Error *error);
void buffer_free(Buffer *buffer);

/* An empty buffer of whole pages that are all present and shared with no other block, as pinning needs. */
bool pages_map(Buffer *pages, size_t capacity, Error *error);
void pages_unmap(Buffer *pages);
