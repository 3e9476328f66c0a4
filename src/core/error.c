#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>

void error_set(Error *error, imgconv_status status, const char *format, ...) {
    if (!error) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void error_prefix(Error *error, const char *subject) {
    const Error cause = *error;
    /* A very long name is cut so that the cause survives. */
    error_set(error, cause.status, "%.600s: %s", subject, cause.message);
}

void note(const Notes *notes, const char *format, ...) {
    if (!notes || !notes->function) {
        return;
    }
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    notes->function(notes->context, text);
}
