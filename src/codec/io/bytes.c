#include "codec/io/bytes.h"

typedef uint16_t Pairs __attribute__((vector_size(16)));

static void swap_pairs(uint8_t *to, const uint8_t *from, size_t bytes) {
    size_t at = 0;
    for (; at + sizeof(Pairs) <= bytes; at += sizeof(Pairs)) {
        Pairs pairs;
        memcpy(&pairs, from + at, sizeof pairs);
        pairs = pairs << 8 | pairs >> 8;
        memcpy(to + at, &pairs, sizeof pairs);
    }
    for (; at < bytes; at += 2) {
        store_number(to + at, 2, true, load_little(from + at, 2));
    }
}

void copy_in_order(uint8_t *to, const uint8_t *from, size_t count, size_t size, bool big_endian) {
    if (size == 1 || big_endian == HOST_IS_BIG_ENDIAN) {
        if (to != from) {
            memcpy(to, from, count * size);
        }
    } else if (size == 2) {
        swap_pairs(to, from, 2 * count);
    } else if (size == 4) {
        for (size_t at = 0; at < 4 * count; at += 4) {
            uint32_t word;
            memcpy(&word, from + at, 4);
            memcpy(to + at, &(uint32_t){__builtin_bswap32(word)}, 4);
        }
    } else {
        for (size_t at = 0; at < 8 * count; at += 8) {
            uint64_t word;
            memcpy(&word, from + at, 8);
            memcpy(to + at, &(uint64_t){__builtin_bswap64(word)}, 8);
        }
    }
}
