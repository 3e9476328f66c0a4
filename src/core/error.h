/* Errors and notes as values. A function that can fail returns false or NULL and fills an Error. The Error
 * may be NULL if the function only sets it, but not if the function also reads it or adds a prefix. */
#pragma once

#include <stdbool.h>

#include "imgconv.h"

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

typedef imgconv_error Error;

void error_set(Error *error, imgconv_status status, const char *format, ...) PRINTF_LIKE(3);

/* Puts "subject: " before the message. */
void error_prefix(Error *error, const char *subject);

/* Macros, so that static analysis sees the false in `return FAIL(error, ...)`. */
#define FAIL(error, ...) (error_set(error, IMGCONV_FAILED, __VA_ARGS__), false)
#define FAIL_CALL(error, ...) (error_set(error, IMGCONV_BAD_CALL, __VA_ARGS__), false)
#define FAIL_UNAVAILABLE(error, ...) (error_set(error, IMGCONV_UNAVAILABLE, __VA_ARGS__), false)
#define FAIL_IN(error, subject)                                                                              \
    (error_prefix(error, subject), false) /* passes on a failure, and says where */

/* Where remarks that do not stop the work go. A NULL Notes or a NULL function drops them. */
typedef struct {
    void (*function)(void *context, const char *text);
    void *context;
} Notes;

void note(const Notes *notes, const char *format, ...) PRINTF_LIKE(2);
