/* The seam between C and the FFT library, which is a C++ template. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A one-dimensional Fourier transform of lines whose elements are a vector of real parts followed by a
 * vector of imaginary parts: one independent transform per lane. */
typedef struct {
    void *(*create)(size_t length); /* of factors 2, 3 and 5 only; NULL when out of memory */
    void (*destroy)(void *plan);
    void (*run)(const void *plan, const void *from, void *to);
} Transform;

extern const Transform cpu_portable_transform, cpu_avx2_transform, cpu_avx512_transform, cpu_neon_transform;

#ifdef __cplusplus
}
#endif
