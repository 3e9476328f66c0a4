#include "codec/text/number.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "codec/io/bytes.h"
#include "core/parse.h"

#define EXACT_LIMIT 0x1p53

static const char *take_sign(const char *text, bool *negative) {
    /* Typeset text has a minus sign or an en dash. */
    const bool typeset =
        text[0] == '\xe2' && (strncmp(text, "\xe2\x88\x92", 3) == 0 || strncmp(text, "\xe2\x80\x93", 3) == 0);
    *negative = typeset || *text == '-';
    return text + (typeset ? 3 : *text == '-' || *text == '+');
}

static const char *skip_digits(const char *text) {
    while (is_digit(*text)) {
        text++;
    }
    return text;
}

static Number from_real(double real) {
    const bool is_whole = fabs(real) <= EXACT_LIMIT && real == (double)(int64_t)real;
    return (Number){real, is_whole, is_whole ? (int64_t)real : 0};
}

/* Finds where the number ends, and has the C library convert it in C's spelling. */
static const char *take_decimal(const char *text, char point, bool negative, Number *number) {
    if (!is_digit(text[0]) && !(text[0] == point && is_digit(text[1]))) {
        return NULL;
    }
    const char *mark = skip_digits(text);
    const char *letter = *mark == point && (point == '.' || is_digit(mark[1])) ? skip_digits(mark + 1) : mark;
    bool shrinks = false;
    const bool has_letter = (*letter | ' ') == 'e' || (*letter | ' ') == 'd'; /* Fortran writes D */
    const char *exponent = has_letter ? take_sign(letter + 1, &shrinks) : letter;
    const char *end = has_letter && is_digit(*exponent) ? skip_digits(exponent) : letter;
    const uint64_t size = end == mark ? strtoull(text, NULL, 10) : UINT64_MAX;
    if (size <= (uint64_t)INT64_MAX + negative) {
        *number =
            (Number){negative ? -(double)size : (double)size, true, (int64_t)(negative ? 0 - size : size)};
        return end;
    }
    char *respelt = strndup(text, (size_t)(end - text));
    if (!respelt) {
        return NULL;
    }
    if (letter > mark) {
        respelt[mark - text] = '.';
    }
    if (end > letter) {
        memset(respelt + (letter - text), '0', (size_t)(exponent - letter));
        memcpy(respelt + (letter - text), "e-", 1 + shrinks);
    }
    const double real = strtod_l(respelt, NULL, plain_locale());
    free(respelt);
    *number = from_real(negative ? -real : real);
    return end;
}

static const char *take_word(const char *text, bool negative, Number *number) {
    const bool is_nan = strncasecmp(text, "nan", 3) == 0;
    if (!is_nan && strncasecmp(text, "inf", 3) != 0) {
        return NULL;
    }
    *number = (Number){.real = is_nan ? NAN : negative ? -INFINITY : INFINITY};
    return text + (strncasecmp(text, "infinity", 8) == 0 ? 8 : 3);
}

const char *number_parse(const char *text, char point, Number *number) {
    bool negative;
    const char *start = take_sign(text, &negative);
    if (!(text = take_decimal(start, point, negative, number))) {
        return take_word(start, negative, number);
    }
    if (*text == '/' && text[1] != '/') {
        Number below = {0};
        start = take_sign(text + 1, &negative);
        text = take_decimal(start, point, negative, &below);
        *number = from_real(number->real / below.real);
    }
    return isfinite(number->real) ? text : NULL;
}

char *number_print_whole(char *text, int64_t value) {
    uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    *text = '-';
    text += value < 0;
    char *end = text + 1;
    for (uint64_t bound = 10; bound <= rest; bound *= 10) {
        end++;
    }
    for (char *digit = end; digit > text; rest /= 10) {
        *--digit = (char)('0' + rest % 10);
    }
    return end;
}

char *number_print_real(char *text, double value) {
    const Number number = from_real(value);
    if (number.is_whole) {
        return number_print_whole(text, number.whole);
    }
    if (!isfinite(value)) {
        return stpcpy(text, isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
    }
    const locale_t callers = uselocale(plain_locale());
    int length, digits = 15;
    do {
        length = snprintf(text, NUMBER_TEXT_SIZE, "%.*g", digits, value);
    } while (digits++ < 17 && strtod(text, NULL) != value);
    uselocale(callers);
    return text + length;
}
