#include "codec/text/tokens.h"

#include <strings.h>

#include "codec/io/bytes.h"
#include "core/memory.h"

static size_t prefix_among(const char *text, const char *const *choices, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (strncasecmp(text, choices[i], strlen(choices[i])) == 0) {
            return strlen(choices[i]);
        }
    }
    return 0;
}

static size_t space_length(const char *text) {
    /* No-break (UTF-8 and Latin-1), thin, narrow, zero-width and ideographic spaces. */
    static const char *const wide[] = {"\xc2\xa0",     "\xa0",         "\xe2\x80\x89",
                                       "\xe2\x80\xaf", "\xe2\x80\x8b", "\xe3\x80\x80"};
    switch (*text) {
    case ' ':
    case '\t':
    case '\f':
    case '\v':
    case '\x1a': /* DOS's end of file */
    case '"':
    case '\'': return 1;
    default: return *text & 0x80 ? prefix_among(text, wide, COUNT_OF(wide)) : 0;
    }
}

const char *skip_spaces(const char *text) {
    for (size_t length; (length = space_length(text)) > 0;) {
        text += length;
    }
    return text;
}

static bool is_spreadsheet_error(const char *text) {
    static const char *const errors[] = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"};
    return prefix_among(text, errors, COUNT_OF(errors)) > 0;
}

bool at_line_end(const char *text) {
    switch (*text) {
    case '\0':
    case '\r':
    case '\n':
    case '%': return true;
    case '#': return !is_spreadsheet_error(text);
    case '/': return text[1] == '/';
    case '`': return text[1] == '`'; /* Markdown's fence */
    default: return false;
    }
}

static bool is_punctuation(char c) {
    return c == ',' || c == ';' || c == '[' || c == ']' || c == '{' || c == '}';
}

bool at_token_end(const char *text) {
    /* 50% is not 50 and a comment. */
    return space_length(text) > 0 || is_punctuation(*text) || (*text != '%' && at_line_end(text));
}

const char *token_end(const char *text) {
    do {
        text++;
    } while (!at_token_end(text));
    return text;
}

const char *token_number(const char *text, char point, Number *number) {
    const char *end = number_parse(text, point, number);
    if (end && *end == 'f' && (is_digit(end[-1]) || end[-1] == '.')) { /* a float in C source */
        end++;
    }
    return end && at_token_end(end) ? end : NULL;
}

const char *skip_separators(const char *text) {
    while (is_punctuation(*(text = skip_spaces(text)))) {
        text++;
    }
    return text;
}

bool holds_tokens(const char *text) {
    while (*text) {
        text = skip_separators(text);
        if (!at_line_end(text)) {
            return true;
        }
        text += strcspn(text, "\r\n");
        text += strspn(text, "\r\n");
    }
    return false;
}

static bool is_letter(char c) {
    return ((c | ' ') >= 'a' && (c | ' ') <= 'z') || (c & 0x80);
}

const char *skip_code_prefix(const char *line) {
    const char *start = skip_spaces(line);
    if (!is_letter(*start)) {
        return line;
    }
    for (const char *at = start; !at_line_end(at); at++) {
        if (*at == '=' || *at == '(') {
            const char *next = skip_spaces(at + 1);
            if (*next == '[' || *next == '{') {
                return next;
            }
        }
    }
    return line;
}

static bool is_word(const char *token, const char *end) {
    static const char *const missing[] = {"N/A", "NA", "null", "None", "True", "False"};
    if (prefix_among(token, missing, COUNT_OF(missing)) == (size_t)(end - token)) {
        return false;
    }
    const char *after_digits = token + strspn(token, "0123456789");
    const bool is_size = *token > '0' && *after_digits == 'x' && is_digit(after_digits[1]);
    const bool is_rule = strspn(token, "-=_*") >= 3;
    const bool is_wide_digit = strncmp(token, "\xef\xbc", 2) == 0 && (uint8_t)(token[2] - 0x90) < 10;
    Number number;
    return is_size || is_rule ||
           (is_letter(*token) && !is_wide_digit && (!(*token & 0x80) || !number_parse(token, '.', &number)));
}

TokenCounts count_tokens(const char *line) {
    TokenCounts counts = {0};
    for (const char *at = skip_separators(line); !at_line_end(at); at = skip_separators(token_end(at))) {
        Number number;
        if (token_number(at, '.', &number)) {
            counts.numbers++;
            continue;
        }
        const bool word = is_word(at, token_end(at));
        counts.starts_with_word |= word && counts.numbers + counts.faults == 0;
        counts.words += word;
        counts.faults += !word;
        counts.first_other = counts.first_other ? counts.first_other : at;
    }
    return counts;
}

const char *find_fraction(const char *line) {
    for (const char *at = line; !at_line_end(at); at++) {
        if (*at == '/' && at > line && is_digit(at[-1]) && is_digit(at[1])) {
            return at[1 + strspn(at + 1, "0123456789")] == '/' ? NULL : at; /* 25/12/2026 is a date */
        }
    }
    return NULL;
}

bool starts_with_row_name(const char *line) {
    const size_t digits = *line == '"' ? strspn(line + 1, "0123456789") : 0;
    if (digits == 0 || line[digits + 1] != '"') {
        return false;
    }
    const char *next = line + digits + 2 + strspn(line + digits + 2, ",; \t");
    return *next != '"' && !at_line_end(next);
}

const char *find_lone_comma(const char *line) {
    const char *start = skip_spaces(line), *comma = strchr(start, ',');
    Number number;
    const char *end = token_number(start, ',', &number);
    return end && comma && comma < end && *end != '"' && at_line_end(skip_spaces(end)) ? comma : NULL;
}

bool may_group_thousands(const char *start, const char *mark) {
    const char *first = mark;
    while (first > start && is_digit(first[-1])) {
        first--;
    }
    return first < mark && mark - first <= 3 && *first != '0' && (first == start || first[-1] != '.') &&
           strspn(mark + 1, "0123456789") == 3;
}

const char *find_spaced_thousands(const char *line) {
    const char *tab = strchr(line, '\t');
    if (!tab || !holds_tokens(tab)) {
        return NULL;
    }
    for (const char *at = line; !at_line_end(at); at++) {
        if (*at == ' ' && may_group_thousands(line, at)) {
            return at;
        }
    }
    return NULL;
}

static bool follows_lone_zero(const char *field, const char *comma) {
    return comma > field && comma[-1] == '0' && (comma - 1 == field || !is_digit(comma[-2]));
}

/* As in 1,234,567.5 or 1.234,5. */
static bool is_grouped(const char *start, const char *end) {
    const char *at = start + strspn(start, "+-");
    at += strspn(at, "0123456789");
    const char mark = *at;
    if ((mark != ',' && mark != '.') || !may_group_thousands(start, at)) {
        return false;
    }
    while (*at == mark && strspn(at + 1, "0123456789") == 3) {
        at += 4;
    }
    return at == end || (*at == (mark == ',' ? '.' : ',') && at + 1 + strspn(at + 1, "0123456789") == end);
}

const char *quoted_comma_cell(const char *line, const char *at) {
    const char *end = at > line && at[-1] == '"' ? strchr(at, '"') : NULL;
    if (!end || !memchr(at, ',', (size_t)(end - at))) {
        return NULL;
    }
    Number number;
    const bool is_alone = skip_spaces(line) == at && at_line_end(skip_separators(end));
    const bool is_list = strcspn(at, " ;") < (size_t)(end - at);
    return token_number(at, ',', &number) == end || is_grouped(at, end) || (!is_alone && !is_list) ? end
                                                                                                   : NULL;
}

/* Decimal commas need something else between the numbers: spaces or semicolons. */
CommaRole comma_role(const char *line, const char *start, bool semicolon_ends_row) {
    bool thousands = true, below_one = true, spaced = false, semicolons = false, any = false;
    const char *previous_end = NULL;
    for (const char *at = skip_separators(start); !at_line_end(at); at = skip_separators(previous_end)) {
        const char *cell_end = quoted_comma_cell(line, at);
        Number number;
        const char *end = cell_end ? cell_end : token_number(at, ',', &number);
        if (!end) {
            return COMMAS_SEPARATE;
        }
        if (previous_end) {
            const size_t gap = (size_t)(at - previous_end);
            if (memchr(previous_end, ',', gap)) {
                return COMMAS_SEPARATE;
            }
            *(memchr(previous_end, ';', gap) ? &semicolons : &spaced) = true;
        }
        const char *comma = cell_end ? NULL : memchr(at, ',', (size_t)(end - at));
        if (comma) {
            any = true;
            thousands &= may_group_thousands(at, comma) && comma + 4 == end;
            below_one &= follows_lone_zero(at, comma);
        }
        previous_end = end;
    }
    if (!any) {
        return COMMAS_UNSEEN;
    }
    if (semicolons && !semicolon_ends_row) {
        return COMMAS_DECIMAL;
    }
    if (spaced) {
        return thousands ? COMMAS_DECIMAL_OR_THOUSANDS : COMMAS_DECIMAL;
    }
    return semicolons && below_one ? COMMAS_DECIMAL_OR_COLUMNS : COMMAS_SEPARATE;
}
