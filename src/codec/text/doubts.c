#include "codec/text/doubts.h"

#include <inttypes.h>
#include <stdlib.h>

#include "codec/io/bytes.h"
#include "codec/text/tokens.h"

static const char SEPARATORS[] = ";\t,";

static const char *const remarks[DOUBT_COUNT] = {
    [DOUBT_TITLE] = "this line is read as a title; if it is a value, remove its words",
    [DOUBT_COMMENT] =
        "what follows # or % is read as a comment; if it is a cell, write a plain number or nan",
    [DOUBT_EMPTY_ROW] = "a row of empty cells is left out; write nan or 0 in them to keep it",
    [DOUBT_EMPTY_COLUMN] =
        "a column with a heading but no values is left out; write nan or 0 in it to keep it",
    [DOUBT_DOUBLE_TAB] =
        "two tabs are read as one gap; if a cell between them is empty, write nan or 0 in it",
    [DOUBT_NUMBERED_HEADER] = "this row is read as numbers; if it is pandas' header, save with header=False",
    [DOUBT_PANDAS_HEADER] = "this row is read as pandas' header; if it holds values, write its 0 as 0.0",
    [DOUBT_LONE_COMMA] =
        "the comma is read as separating two columns; if it is a decimal comma, write a point",
};

static void raise_doubt(TextDoubts *doubts, Doubt doubt, int64_t line) {
    doubts->lines[doubt] = doubts->lines[doubt] ? doubts->lines[doubt] : line;
}

static bool is_separator(char c) {
    return c && strchr(SEPARATORS, c);
}

static int64_t count_cells(const char *line, char separator, bool filled_only) {
    int64_t cells = 0;
    for (const char *at = line, *end;; at = end + 1) {
        end = strchrnul(at, separator);
        cells += !filled_only || skip_spaces(at) < end;
        if (!*end) {
            return cells;
        }
    }
}

void doubts_see_title(TextDoubts *doubts, const char *line, int64_t line_number) {
    doubts->numbered_title = count_tokens(line).numbers == 1 ? line_number : 0;
    for (size_t i = 0; i < COUNT_OF(doubts->headings); i++) {
        doubts->headings[i] = count_cells(line, SEPARATORS[i], true);
    }
}

/* The end of a token like a spreadsheet's errors, which have capitals in every language, or NULL. */
static const char *skip_error_name(const char *at) {
    if (*at != '#') {
        return NULL;
    }
    const size_t length = strcspn(at, " \",;\t");
    const bool is_name = length > 2 && ((at[1] >= 'A' && at[1] <= 'Z') || (at[1] & 0x80)) &&
                         strcspn(at, "abcdefghijklmnopqrstuvwxyz") >= length;
    const bool is_overflow = strspn(at, "#") == length && (length > 1 || at[1] == ';' || at[1] == ',');
    return is_name || is_overflow ? at + length : NULL;
}

/* How many cells the rest of a line would be, if each is a number, a percentage or such an error; else -1. */
static int64_t count_cell_like(const char *at) {
    int64_t cells = 0;
    for (; *(at = skip_separators(at)); cells++) {
        Number number;
        const char *end = skip_error_name(at);
        if (!end && !(end = number_parse(at, '.', &number))) {
            return -1;
        }
        at = skip_spaces(end);
        at += *at == '%';
    }
    return cells;
}

static const char *see_hash(TextDoubts *doubts, const char *line, const char *hash, int64_t line_number,
                            int64_t numbers) {
    const char *end = skip_error_name(hash);
    const int64_t cells = end ? count_cell_like(hash) : -1;
    if (cells < 0 && !(end && (*end == ';' || *end == ','))) {
        return NULL;
    }
    const bool quoted = hash > line && hash[-1] == '"';
    const bool in_cell = quoted || is_separator(*end) || (numbers > 0 && is_separator(hash[-1]));
    /* #N/D, #WERT!, #NOM? and ####. Other capitals could be a remark, or a heading such as #ID. */
    const bool is_known = hash[1] == '#' || strcspn(hash, "/!?") < (size_t)(end - hash);
    if ((in_cell && is_known) || (end - hash == 3 && strncmp(hash, "#NV", 3) == 0)) {
        return "this is a spreadsheet's error or overflow mark, not a number; mend the cell, or write nan";
    }
    if (cells < 0) {
        return NULL;
    }
    if (numbers > 0 || in_cell || (doubts->rows > 0 && cells == doubts->width)) {
        raise_doubt(doubts, DOUBT_COMMENT, line_number);
    } else if (doubts->rows == 0) {
        doubts->possible_row.line = line_number;
        doubts->possible_row.cells = cells;
    }
    return NULL;
}

/* For a sign that follows a number. */
static const char *see_percent(TextDoubts *doubts, const char *line, const char *sign, int64_t line_number,
                               int64_t numbers) {
    const int64_t cells = count_cell_like(sign + 1);
    const bool ends_line = !*skip_spaces(sign + 1);
    if (sign[1] == ';' || sign[1] == ',' || sign[1] == '"' ||
        (cells > 0 && (sign[1] == '\t' || strchr(sign + 1, '%'))) ||
        (ends_line && (numbers == 1 || line + strcspn(line, SEPARATORS) < sign))) {
        return "a percentage is not read; write 10 % as 0.1, or start a comment with #";
    }
    if (ends_line || cells > 0) {
        raise_doubt(doubts, DOUBT_COMMENT, line_number);
    }
    return NULL;
}

/* 0,1,2 and so on to the end. */
static bool numbers_its_columns(const char *line, char separator) {
    char *at = (char *)line;
    for (long column = 0; is_digit(*(at += *at == '"')) && strtol(at, &at, 10) == column; column++) {
        at += *at == '"';
        if (*at != separator || !at[1]) {
            return (!*at || *at == separator) && column > 0;
        }
        at += 1 + (at[1] == ' ');
    }
    return false;
}

static void see_first_row(TextDoubts *doubts, const char *line, int64_t line_number, int64_t numbers) {
    doubts->width = numbers;
    if (numbers == 1) {
        raise_doubt(doubts, DOUBT_TITLE, doubts->numbered_title);
    }
    if (doubts->possible_row.cells == numbers) {
        raise_doubt(doubts, DOUBT_COMMENT, doubts->possible_row.line);
    }
    size_t kind = 0;
    while (kind + 1 < COUNT_OF(doubts->headings) && !strchr(line, SEPARATORS[kind])) {
        kind++;
    }
    const int64_t headings = doubts->headings[kind];
    if (headings > numbers && count_cells(line, SEPARATORS[kind], false) >= headings) {
        raise_doubt(doubts, DOUBT_EMPTY_COLUMN, line_number);
    }
    if (headings < numbers && numbers_its_columns(line, SEPARATORS[kind])) {
        raise_doubt(doubts, DOUBT_NUMBERED_HEADER, line_number);
    }
}

static bool is_empty_row(const TextDoubts *doubts, const char *line) {
    return !line[strspn(line, " \",;\t")] &&
           (strpbrk(line, "\",;") || (doubts->width > 1 && count_cells(line, '\t', false) == doubts->width));
}

const char *doubts_see_line(TextDoubts *doubts, const char *line, const char *rest, int64_t line_number,
                            int64_t numbers) {
    if (numbers > 0) {
        if (doubts->rows++ == 0) {
            see_first_row(doubts, line, line_number, numbers);
        } else if (numbers == 1 && doubts->width == 1) { /* where an empty cell is a blank line */
            raise_doubt(doubts, DOUBT_EMPTY_ROW, doubts->blank_line);
        }
        doubts->blank_line = 0;
        const char *tabs = strstr(skip_spaces(line), "\t\t");
        if (tabs && skip_spaces(tabs) < rest) {
            raise_doubt(doubts, DOUBT_DOUBLE_TAB, line_number);
        }
    } else if (is_empty_row(doubts, line)) {
        raise_doubt(doubts, DOUBT_EMPTY_ROW, line_number);
    } else if (!*line) {
        doubts->blank_line = line_number;
    }
    return *rest == '#'                  ? see_hash(doubts, line, rest, line_number, numbers)
           : *rest == '%' && numbers > 0 ? see_percent(doubts, line, rest, line_number, numbers)
                                         : NULL;
}

void doubts_report(const TextDoubts *doubts, const char *name, const Notes *notes) {
    for (Doubt doubt = 0; doubt < DOUBT_COUNT; doubt++) {
        if (doubts->lines[doubt] && (doubt != DOUBT_NUMBERED_HEADER || doubts->rows > 1)) {
            note(notes, "%s: line %" PRId64 ": %s", name, doubts->lines[doubt], remarks[doubt]);
        }
    }
}
