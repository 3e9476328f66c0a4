#include "codec/io/bytes.h"

#include <math.h>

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
    } else {
        for (size_t at = 0; at < count * size; at += size) {
            store_number(to + at, size, true, load_number(from + at, size, false));
        }
    }
}

double half_to_double(uint16_t bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = exponent == 31  ? (fraction ? NAN : INFINITY)
                        : exponent == 0 ? ldexp(fraction, -24)
                                        : ldexp(fraction + 1024, exponent - 25);
    return bits >> 15 ? -size : size;
}
