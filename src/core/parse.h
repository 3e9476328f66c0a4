/* Option values. A value that is wrong is a wrong call, with a message that names the option. */
#pragma once

#include <locale.h>

#include "core/error.h"

/* How an option is spelled, and what --help says of it. */
typedef struct {
    const char *name;
    char letter;          /* or 0 */
    const char *argument; /* or NULL */
    const char *help;
} Option;

/* The "C" locale, for numbers that programs read or write. */
locale_t plain_locale(void);

/* `name` is the option without its dashes. */
bool parse_int(const char *name, const char *text, int low, int high, int *value, Error *error);

/* "WxH", each from 1 to `high`. */
bool parse_size(const char *name, const char *text, int high, int *width, int *height, Error *error);

/* One to `most` finite decimal numbers or fractions, separated by commas and read alike in every locale.
 * Returns how many, or 0 for anything else. */
int parse_numbers(const char *text, int most, double *values);

/* A count of bytes with an optional K, M, G or T (powers of 1024). */
bool parse_bytes(const char *name, const char *text, size_t *bytes, Error *error);

/* The search for the name that a mistyped word was meant to be. Set the first two members, and offer each
 * name to guess_offer. */
typedef struct {
    const char *typed;
    size_t length;
    const char *name; /* the best so far; NULL while none is close */
    size_t distance;
} Guess;

void guess_offer(Guess *guess, const char *name);

/* Gives the name of each choice in turn, and NULL past the last. */
typedef const char *ChoiceName(int index);

bool parse_choice(const char *name, const char *text, ChoiceName *choice, int *index, Error *error);
void list_choices(ChoiceName *choice, char *list, size_t size); /* as "a, b or c" */

/* Leaves `index` alone if the variable is not set. */
bool choice_from_environment(const char *variable, ChoiceName *choice, int *index, Error *error);
bool parse_sample_type(const char *name, const char *text, imgconv_type *type, Error *error);

bool is_whole_between(double value, int low, int high);
