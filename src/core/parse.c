#include "core/parse.h"

#include <ctype.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/image.h"
#include "core/memory.h"

static bool read_int(const char **cursor, int low, int high, int *value) {
    char *end;
    const long long number = strtoll(*cursor, &end, 10);
    if (end == *cursor || number < low || number > high) {
        return false;
    }
    *cursor = end;
    *value = (int)number;
    return true;
}

/* The C libraries hand out a static object for this name, so it cannot fail and needs no freeing. */
locale_t plain_locale(void) {
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

/* strtod would also take 0x10 for sixteen. */
static bool read_decimal(const char **cursor, double *value) {
    char *end;
    *value = strtod_l(*cursor, &end, plain_locale());
    const size_t length = (size_t)(end - *cursor);
    const bool found = length > 0 && strcspn(*cursor, "xX") >= length;
    *cursor = end;
    return found;
}

static bool read_real(const char **cursor, double *value) {
    double below = 1;
    bool found = read_decimal(cursor, value);
    if (found && **cursor == '/') {
        ++*cursor;
        found = read_decimal(cursor, &below);
    }
    *value /= below;
    return found && isfinite(*value);
}

bool parse_int(const char *name, const char *text, int low, int high, int *value, Error *error) {
    const char *cursor = text;
    int number;
    if (!read_int(&cursor, low, high, &number) || *cursor != '\0') {
        return FAIL_CALL(error, "--%s takes a whole number from %d to %d, not '%s'", name, low, high, text);
    }
    *value = number;
    return true;
}

bool parse_size(const char *name, const char *text, int high, int *width, int *height, Error *error) {
    const char *cursor = text;
    int across, down;
    if (!read_int(&cursor, 1, high, &across) || tolower((unsigned char)*cursor++) != 'x' ||
        !read_int(&cursor, 1, high, &down) || *cursor != '\0') {
        return FAIL_CALL(error, "--%s takes WIDTHxHEIGHT, each from 1 to %d, not '%s'", name, high, text);
    }
    *width = across;
    *height = down;
    return true;
}

int parse_numbers(const char *text, int most, double *values) {
    for (int count = 1; count <= most && read_real(&text, &values[count - 1]); count++) {
        if (*text != ',') {
            return *text == '\0' ? count : 0;
        }
        text++;
    }
    return 0;
}

bool parse_bytes(const char *name, const char *text, size_t *bytes, Error *error) {
    static const char units[] = "KMGT";
    const char *cursor = text;
    double amount = 0;
    const bool found = read_real(&cursor, &amount);
    const char *unit = *cursor ? strchr(units, toupper((unsigned char)*cursor)) : NULL;
    if (unit) {
        amount = ldexp(amount, 10 * (int)(unit - units + 1));
        cursor += tolower((unsigned char)cursor[1]) == 'i' ? 2 : 1;
    }
    if (!found || amount < 1 || amount > 0x1p62 || (*cursor && strcasecmp(cursor, "B") != 0)) {
        return FAIL_CALL(error, "--%s takes a size such as 500M or 2G, not '%s'", name, text);
    }
    *bytes = (size_t)amount;
    return true;
}

/* Counts the slips that turn one word into the other, and stops above `most`. A slip is a wrong, missing or
 * added letter, or two that are swapped. */
static size_t count_slips(const char *a, size_t a_length, const char *b, size_t b_length, size_t most) {
    for (; a_length && b_length && strncasecmp(a, b, 1) == 0; a_length--, b_length--) {
        a++, b++;
    }
    if (!a_length || !b_length || !most) {
        return MAX(a_length, b_length);
    }
    const bool swapped = a_length > 1 && b_length > 1 && a[0] == b[1] && a[1] == b[0];
    const size_t skips[][2] = {{1, 1}, {1, 0}, {0, 1}, {2, 2}};
    size_t least = most;
    for (size_t i = 0; i < COUNT_OF(skips) - !swapped; i++) {
        const size_t rest = count_slips(a + skips[i][0], a_length - skips[i][0], b + skips[i][1],
                                        b_length - skips[i][1], most - 1);
        least = MIN(least, rest);
    }
    return least + 1;
}

/* Every four letters allow one slip, up to two. Failing that, a word is close to one of four letters or more
 * with which it begins. */
void guess_offer(Guess *guess, const char *name) {
    enum { LETTERS = 4, MOST_SLIPS = 2 };
    const size_t length = strlen(name), shorter = MIN(length, guess->length);
    const size_t allowed = MIN(MAX(length, guess->length) / LETTERS, MOST_SLIPS);
    const size_t slips = count_slips(guess->typed, guess->length, name, length, allowed);
    const size_t distance = slips <= allowed ? slips : MAX(length, guess->length) - shorter + MOST_SLIPS;
    const bool is_close =
        slips <= allowed || (shorter >= LETTERS && strncasecmp(guess->typed, name, shorter) == 0);
    if (is_close && (!guess->name || distance < guess->distance)) {
        guess->name = name;
        guess->distance = distance;
    }
}

void list_choices(ChoiceName *choice, char *list, size_t size) {
    list[0] = '\0';
    for (int i = 0; choice(i); i++) {
        append_text(list, size, "%s%s", i == 0 ? "" : choice(i + 1) ? ", " : " or ", choice(i));
    }
}

bool parse_choice(const char *name, const char *text, ChoiceName *choice, int *index, Error *error) {
    Guess guess = {text, .length = strlen(text)};
    for (int i = 0; choice(i); i++) {
        guess_offer(&guess, choice(i));
        if (strcasecmp(text, choice(i)) == 0) {
            *index = i;
            return true;
        }
    }
    char list[256];
    list_choices(choice, list, sizeof list);
    return guess.name
               ? FAIL_CALL(error, "--%s takes %s, not '%s'; did you mean %s?", name, list, text, guess.name)
               : FAIL_CALL(error, "--%s takes %s, not '%s'", name, list, text);
}

bool choice_from_environment(const char *variable, ChoiceName *choice, int *index, Error *error) {
    const char *text = getenv(variable);
    if (!text || !*text || parse_choice(variable, text, choice, index, error)) {
        return true;
    }
    char list[sizeof error->message - 128];
    list_choices(choice, list, sizeof list);
    return FAIL_CALL(error, "%s=%s cannot run here; choose from %s", variable, text, list);
}

static const char *type_choice(int index) {
    return sample_type_name((SampleType)index);
}

bool parse_sample_type(const char *name, const char *text, imgconv_type *type, Error *error) {
    int index;
    if (!parse_choice(name, text, type_choice, &index, error)) {
        return false;
    }
    *type = (imgconv_type)index;
    return true;
}

bool is_whole_between(double value, int low, int high) {
    return value >= low && value <= high && value == floor(value);
}
