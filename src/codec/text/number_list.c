#include "codec/text/number_list.h"

#include <stdlib.h>
#include <string.h>

#include "core/memory.h"

void range_include(WholeRange *range, const int64_t *values, size_t count) {
    int64_t low = range->low, high = range->high;
    for (size_t i = 0; i < count; i++) {
        low = MIN(low, values[i]);
        high = MAX(high, values[i]);
    }
    *range = (WholeRange){low, high};
}

SampleType range_type(WholeRange range) {
    if (range.low >= 0 && range.high <= UINT16_MAX) {
        return range.high <= UINT8_MAX ? IMGCONV_U8 : IMGCONV_U16;
    }
    return range.low >= INT32_MIN && range.high <= INT32_MAX ? IMGCONV_I32 : IMGCONV_I64;
}

int64_t range_magnitude(WholeRange range) {
    return range.low == INT64_MIN ? 0 : MAX(MAX(-range.low, range.high), 1);
}

/* realloc moves the pages of a large block without copying them, so growing never doubles the memory held. */
static bool reserve(NumberList *list, size_t needed, Error *error) {
    if (needed <= list->capacity) {
        return true;
    }
    if (!memory_check(needed, list->max_memory, error)) {
        return false;
    }
    const size_t capacity = MIN(size_sum(needed, needed / 2 + 256), list->max_memory);
    uint8_t *data = realloc(list->data, capacity);
    if (!data) {
        return FAIL(error, "out of memory (%.1f MB wanted)", (double)capacity / 1e6);
    }
    list->data = data;
    list->capacity = capacity;
    return true;
}

/* Room for `more` numbers of a type that is no narrower than the list's. */
static bool make_room(NumberList *list, size_t more, SampleType type, Error *error) {
    if (!reserve(list, size_product(list->count + more, sample_size(type)), error)) {
        return false;
    }
    for (size_t i = type == list->type ? 0 : list->count; i-- > 0;) {
        /* Through a copy, because the old and the new samples overlap. */
        union {
            uint16_t u16;
            int32_t i32;
            int64_t i64;
            double f64;
        } wide;
        copy_sample(list->data + i * sample_size(list->type), list->type, &wide, type, 0);
        memcpy(list->data + i * sample_size(type), &wide, sample_size(type));
    }
    list->type = type;
    return true;
}

bool list_add_wholes(NumberList *list, const int64_t *values, size_t count, Error *error) {
    range_include(&list->range, values, count);
    const SampleType type = list->type == IMGCONV_F64 ? IMGCONV_F64 : range_type(list->range);
    if (!make_room(list, count, type, error)) {
        return false;
    }
    uint8_t *to = list->data + list->count * sample_size(type);
    if (type == IMGCONV_U8) {
        for (size_t i = 0; i < count; i++) {
            to[i] = (uint8_t)values[i];
        }
    } else {
        for (size_t i = 0; i < count; i++) {
            copy_sample(values, IMGCONV_I64, to, type, i);
        }
    }
    list->count += count;
    return true;
}

bool list_add(NumberList *list, const Number *number, Error *error) {
    if (number->is_whole) {
        return list_add_wholes(list, &number->whole, 1, error);
    }
    if (!make_room(list, 1, IMGCONV_F64, error)) {
        return false;
    }
    store_real(list->data, IMGCONV_F64, list->count++, number->real);
    return true;
}

bool list_prepend(NumberList *list, const Number *number, Error *error) {
    if (!list_add(list, number, error)) {
        return false;
    }
    const size_t size = sample_size(list->type), before = (list->count - 1) * size;
    uint8_t added[sizeof(int64_t)];
    memcpy(added, list->data + before, size);
    memmove(list->data + size, list->data, before);
    memcpy(list->data, added, size);
    return true;
}

void list_drop_first(NumberList *list, size_t count) {
    const size_t size = sample_size(list->type);
    list->count -= count;
    memmove(list->data, list->data + count * size, list->count * size);
}
