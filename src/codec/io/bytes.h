/* Numbers in a file's byte order. */
#pragma once

#include <string.h>

#include "core/memory.h"

#define HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

static inline uint64_t load_number(const uint8_t *bytes, size_t size, bool big_endian) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++) {
        value = value << 8 | bytes[big_endian ? i : size - 1 - i];
    }
    return value;
}

static inline void store_number(uint8_t *bytes, size_t size, bool big_endian, uint64_t value) {
    for (size_t i = 0; i < size; i++) {
        bytes[big_endian ? size - 1 - i : i] = (uint8_t)(value >> 8 * i);
    }
}

/* Appends a number as buffer_put does. */
static inline void buffer_put_number(Buffer *buffer, size_t size, bool big_endian, uint64_t value) {
    uint8_t bytes[sizeof value];
    store_number(bytes, size, big_endian, value);
    buffer_put(buffer, bytes, size);
}

static inline uint32_t load_big(const uint8_t *bytes, size_t size) {
    return (uint32_t)load_number(bytes, size, true);
}

static inline uint32_t load_little(const uint8_t *bytes, size_t size) {
    return (uint32_t)load_number(bytes, size, false);
}

/* Whether `size` bytes begin with a string literal, which may hold zeros. */
#define BEGINS_WITH(bytes, size, literal)                                                                    \
    ((size_t)(size) >= sizeof(literal) - 1 && memcmp(bytes, literal, sizeof(literal) - 1) == 0)

static inline bool is_digit(int c) {
    return c >= '0' && c <= '9';
}

/* Copies `count` samples of `size` bytes between the machine's order and the given one. `to` may be `from`.
 */
void copy_in_order(uint8_t *to, const uint8_t *from, size_t count, size_t size, bool big_endian);
