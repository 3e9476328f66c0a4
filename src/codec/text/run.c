/* The fast path of the text reader. */
#include "codec/io/bytes.h"
#include "codec/text/number.h"

enum { BLOCK = 64 };

#define EACH_BYTE(byte) (0x0101010101010101u * (byte))

static inline uint64_t load_word(const char *text) {
    uint64_t word;
    memcpy(&word, text, sizeof word);
    return HOST_IS_BIG_ENDIAN ? __builtin_bswap64(word) : word;
}

/* A bit for each byte of a block. Knowing where numbers start lets the processor work on several at once. */
static inline uint64_t find_separators(const char *block, uint8_t separator) {
    uint64_t found = 0;
    for (int at = 0; at < BLOCK; at += 8) {
        const uint64_t other = load_word(block + at) ^ EACH_BYTE(separator);
        const uint64_t equal = ~(((other & EACH_BYTE(0x7f)) + EACH_BYTE(0x7f)) | other) & EACH_BYTE(0x80);
        found |= equal * 0x0002040810204081 >> 56 << at; /* the product gathers the eight flags */
    }
    return found;
}

/* Converts 1 to 8 digits, without a branch on how many they are. */
static inline bool convert_digits(const char *text, size_t length, int64_t *value) {
    if (length - 1 >= 8) {
        return false;
    }
    uint64_t digits = (load_word(text) ^ EACH_BYTE('0')) << (64 - 8 * length);
    if (((digits + EACH_BYTE(0x80 - 10)) | digits) & EACH_BYTE(0x80)) {
        return false;
    }
    digits = digits * (1 + (10 << 8)) >> 8 & 0x00ff00ff00ff00ff;
    digits = digits * (1 + (100 << 16)) >> 16 & 0x0000ffff0000ffff;
    *value = (int64_t)(digits * (1 + ((uint64_t)10000 << 32)) >> 32);
    return true;
}

size_t take_whole_numbers(const char **at, int64_t values[RUN_BATCH]) {
    const uint8_t separator = (uint8_t) * *at;
    const char *start = *at + 1;
    size_t count = 0;
    for (bool going = true; going && count + BLOCK / 2 <= RUN_BATCH;) {
        const char *block = start;
        uint64_t ends = find_separators(block, separator);
        for (going = ends != 0; ends != 0; ends &= ends - 1) {
            const char *end = block + __builtin_ctzll(ends);
            if (!convert_digits(start, (size_t)(end - start), &values[count])) {
                going = *start == '-' && convert_digits(start + 1, (size_t)(end - start - 1), &values[count]);
                if (!going) {
                    break;
                }
                values[count] = -values[count];
            }
            count++;
            start = end + 1;
        }
    }
    *at = start - 1;
    return count;
}
