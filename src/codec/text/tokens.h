/* What the characters of one line of a text matrix mean. */
#pragma once

#include "codec/text/number.h"

const char *skip_spaces(const char *text);     /* and quotation marks */
const char *skip_separators(const char *text); /* spaces, commas, semicolons and brackets */
bool at_line_end(const char *text);            /* or at a comment */
bool at_token_end(const char *text);
const char *token_end(const char *text);

/* A number that fills its token. Returns the token's end, or NULL. */
const char *token_number(const char *text, char point, Number *number);

/* Whether any line of `text` holds more than separators and comments. */
bool holds_tokens(const char *text);

/* Skips code before a bracket, as in "k = [" or "np.array([". */
const char *skip_code_prefix(const char *line);

typedef struct {
    int64_t numbers, words, faults; /* a fault is neither of the others, or stands for a missing value */
    bool starts_with_word;
    const char *first_other; /* the first token that is not a number */
} TokenCounts;

TokenCounts count_tokens(const char *line);

const char *find_fraction(const char *line); /* its slash, or NULL */

/* A quoted whole number before bare ones, as R writes. */
bool starts_with_row_name(const char *line);

/* The comma of a line that could be one number with a decimal comma, or NULL. */
const char *find_lone_comma(const char *line);

/* As in 1,234: one to three digits that do not start with 0, the mark, then exactly three. */
bool may_group_thousands(const char *start, const char *mark);

/* A space that may group thousands in a line whose numbers are separated by tabs, or NULL. */
const char *find_spaced_thousands(const char *line);

typedef enum {
    COMMAS_UNSEEN,
    COMMAS_SEPARATE,
    COMMAS_DECIMAL,
    COMMAS_DECIMAL_OR_THOUSANDS, /* 1,234 5,678 */
    COMMAS_DECIMAL_OR_COLUMNS    /* 0,25;0,5 where a semicolon ends a row */
} CommaRole;

/* Judges the commas outside quoted cells, from `start` on, in a line that lies outside brackets. */
CommaRole comma_role(const char *line, const char *start, bool semicolon_ends_row);

/* The closing mark, if `at` starts a quoted cell with a comma in it, such as "1,5"; else NULL. Quotation
 * marks around a whole row of numbers make no cell. */
const char *quoted_comma_cell(const char *line, const char *at);
