/* Allocation with checked sizes. Blocks are released with free(). */
#pragma once

#include <stdint.h>

#include "core/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(value, unit) (((value) + (unit)-1) / (unit))
#define ROUND_UP(value, unit) (CEIL_DIV(value, unit) * (unit))

/* How many times `count` grows when it is rounded up. */
static inline double padding_factor(size_t count, size_t unit) {
    const size_t padded = ROUND_UP(count, unit);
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

void *allocate_copy(const void *from, size_t count, size_t size, Error *error);
char *copy_text(const char *text, Error *error);
char *format_text(Error *error, const char *format, ...) PRINTF_LIKE(2);

/* Adds to the terminated text in an array of `size` bytes. What does not fit is cut off. */
void append_text(char *text, size_t size, const char *format, ...) PRINTF_LIKE(3);

/* Fails with a message that names --max-memory. */
bool memory_check(size_t needed, size_t limit, Error *error);
bool is_memory_limit(const Error *error);

/* A block that only grows, aligned to 64. Start from {0}. */
typedef struct {
    uint8_t *data;
    size_t size, capacity;
    size_t refused; /* the size that buffer_put found no memory for, or 0 */
} Buffer;

/* Makes room for `capacity` bytes and keeps the first `size`. */
bool buffer_reserve(Buffer *buffer, size_t capacity, Error *error);
bool buffer_append(Buffer *buffer, const void *bytes, size_t count, Error *error);
void buffer_free(Buffer *buffer);

/* Appends one of many parts: `count` bytes, which are zeros if `bytes` is NULL. Once a part has found no
 * memory, later ones are dropped. Call buffer_check before using the contents. */
void buffer_put(Buffer *buffer, const void *bytes, size_t count);
void buffer_put_text(Buffer *buffer, const char *text); /* without its terminator */
bool buffer_check(const Buffer *buffer, Error *error);

/* An empty buffer of whole pages that are all present and shared with no other block, as pinning needs. */
bool pages_map(Buffer *pages, size_t capacity, Error *error);
void pages_unmap(Buffer *pages);
