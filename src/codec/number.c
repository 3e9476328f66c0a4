#include "codec/number.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "codec/bytes.h"

/* No double's rounding depends on more than 768 digits, beyond whether any later one is not 0. */
enum { KEPT_DIGITS = 780, WHOLE_DIGITS = 19, EXACT_POWERS = 22, MAX_EXPONENT = 1 << 28 };
#define EXACT_LIMIT 0x1p53

/* The value is digits x 10^exponent, with no zeros at either end of the digits. */
typedef struct {
    char digits[KEPT_DIGITS + 32];
    int count;
    int64_t exponent;
    bool written_whole; /* with neither point nor exponent */
} Decimal;

static const char *take_sign(const char *text, bool *negative) {
    /* Typeset text has a minus sign or an en dash. */
    const bool typeset =
        text[0] == '\xe2' && (strncmp(text, "\xe2\x88\x92", 3) == 0 || strncmp(text, "\xe2\x80\x93", 3) == 0);
    *negative = typeset || *text == '-';
    return text + (typeset ? 3 : *text == '-' || *text == '+');
}

static const char *take_digits(const char *text, bool after_point, Decimal *decimal) {
    for (; is_digit(*text); text++) {
        decimal->exponent -= after_point;
        if (decimal->count == KEPT_DIGITS) {
            decimal->exponent++;
            decimal->digits[KEPT_DIGITS - 1] = (char)(*text == '0' ? decimal->digits[KEPT_DIGITS - 1] : '1');
        } else if (decimal->count > 0 || *text != '0') {
            decimal->digits[decimal->count++] = *text;
        }
    }
    return text;
}

static const char *take_exponent(const char *text, Decimal *decimal) {
    if ((*text | ' ') != 'e' && (*text | ' ') != 'd') { /* Fortran writes D */
        return text;
    }
    bool negative;
    const char *digit = take_sign(text + 1, &negative);
    int64_t exponent = 0;
    for (; is_digit(*digit); text = ++digit) {
        exponent = exponent < MAX_EXPONENT ? exponent * 10 + (*digit - '0') : exponent;
    }
    decimal->exponent += negative ? -exponent : exponent;
    return text;
}

static const char *take_decimal(const char *text, char point, Decimal *decimal) {
    decimal->count = 0;
    decimal->exponent = 0;
    if (!is_digit(text[0]) && !(text[0] == point && is_digit(text[1]))) {
        return NULL;
    }
    const char *whole_end = text = take_digits(text, false, decimal);
    if (*text == point && (point == '.' || is_digit(text[1]))) {
        text = take_digits(text + 1, true, decimal);
    }
    text = take_exponent(text, decimal);
    decimal->written_whole = text == whole_end;
    for (; decimal->count > 0 && decimal->digits[decimal->count - 1] == '0'; decimal->count--) {
        decimal->exponent++;
    }
    return text;
}

static Number from_real(double real) {
    const bool is_whole = fabs(real) <= EXACT_LIMIT && real == (double)(int64_t)real;
    return (Number){real, is_whole, is_whole ? (int64_t)real : 0};
}

static Number evaluate(Decimal *decimal, bool negative) {
    static const double powers[EXACT_POWERS + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    uint64_t digits = 0;
    for (int i = 0; i < decimal->count && i < WHOLE_DIGITS; i++) {
        digits = digits * 10 + (uint64_t)(decimal->digits[i] - '0');
    }
    const int64_t exponent = decimal->count > 0 ? decimal->exponent : 0;
    if (decimal->written_whole && decimal->count + exponent <= WHOLE_DIGITS) {
        const uint64_t size = digits * (uint64_t)powers[exponent];
        if (size <= (uint64_t)INT64_MAX + negative) {
            return (Number){negative ? -(double)size : (double)size, true,
                            (int64_t)(negative ? 0 - size : size)};
        }
    }
    double size;
    if (digits <= (uint64_t)EXACT_LIMIT && llabs(exponent) <= EXACT_POWERS) {
        /* Both operands are exact, so the one rounding is the right one. */
        size = exponent < 0 ? (double)digits / powers[-exponent] : (double)digits * powers[exponent];
    } else {
        /* With no decimal mark in it, the locale cannot change how this is read. */
        decimal->digits[decimal->count] = 'e';
        *number_print_whole(decimal->digits + decimal->count + 1, exponent) = '\0';
        size = strtod(decimal->digits, NULL);
    }
    return from_real(negative ? -size : size);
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
    Decimal decimal;
    const char *start = take_sign(text, &negative);
    text = take_decimal(start, point, &decimal);
    if (!text) {
        return take_word(start, negative, number);
    }
    *number = evaluate(&decimal, negative);
    if (*text == '/' && text[1] != '/') {
        text = take_decimal(take_sign(text + 1, &negative), point, &decimal);
        if (text) {
            *number = from_real(number->real / evaluate(&decimal, negative).real);
        }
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

/* printf's decimal mark follows the locale, and may be several bytes. */
static char *print_digits(char *text, int digits, double value) {
    char printed[2 * NUMBER_TEXT_SIZE];
    snprintf(printed, sizeof printed, "%.*g", digits, value);
    bool marked = false;
    for (const char *c = printed; *c; c++) {
        if (is_digit(*c) || *c == 'e' || *c == '-' || *c == '+') {
            *text++ = *c;
        } else if (!marked) {
            *text++ = '.';
            marked = true;
        }
    }
    *text = '\0';
    return text;
}

char *number_print_real(char *text, double value) {
    Number number = from_real(value);
    if (number.is_whole) {
        return number_print_whole(text, number.whole);
    }
    if (!isfinite(value)) {
        return stpcpy(text, isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
    }
    for (int digits = 15;; digits++) {
        char *end = print_digits(text, digits, value);
        if (digits == 17 || (number_parse(text, '.', &number) && number.real == value)) {
            return end;
        }
    }
}
