#include "codec/io/stored.h"

StoredType stored_type_of(SampleType type) {
    return (StoredType){(char)(sample_is_float(type)      ? 'f'
                               : sample_is_unsigned(type) ? 'u'
                                                          : 'i'),
                        sample_size(type)};
}

bool is_stored_as(StoredType stored, SampleType type) {
    return stored.kind == stored_type_of(type).kind && stored.size == sample_size(type);
}

static int64_t whole_at(StoredType stored, const void *from, size_t i) {
    const bool is_signed = stored.kind == 'i';
    switch (stored.size) {
    case 1:
        return stored.kind == 'b' ? ((const uint8_t *)from)[i] != 0
               : is_signed        ? ((const int8_t *)from)[i]
                                  : ((const uint8_t *)from)[i];
    case 2: return is_signed ? ((const int16_t *)from)[i] : ((const uint16_t *)from)[i];
    case 4: return is_signed ? ((const int32_t *)from)[i] : (int64_t)((const uint32_t *)from)[i];
    default: return ((const int64_t *)from)[i];
    }
}

static inline __attribute__((always_inline)) void widen(StoredType stored, const void *from, SampleType type,
                                                        void *to, size_t stride, size_t count) {
    const bool gives_floats = sample_is_float(type);
    for (size_t i = 0; i < count; i++) {
        if (!gives_floats) {
            store_whole(to, type, i * stride, whole_at(stored, from, i));
        } else {
            store_real(to, type, i * stride,
                       stored.kind != 'f' ? (double)whole_at(stored, from, i)
                       : stored.size == 2 ? f16_to_float(((const uint16_t *)from)[i])
                       : stored.size == 4 ? ((const float *)from)[i]
                                          : ((const double *)from)[i]);
        }
    }
}

/* Each size gets a loop of its own, which does not test the size for every number. */
void widen_stored(StoredType stored, const void *from, SampleType type, void *to, size_t stride,
                  size_t count) {
    switch (stored.size) {
    case 1: widen((StoredType){stored.kind, 1}, from, type, to, stride, count); break;
    case 2: widen((StoredType){stored.kind, 2}, from, type, to, stride, count); break;
    case 4: widen((StoredType){stored.kind, 4}, from, type, to, stride, count); break;
    default: widen((StoredType){stored.kind, 8}, from, type, to, stride, count); break;
    }
}
