#include "codec/text/scan.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "codec/io/bytes.h"
#include "codec/text/lines.h"
#include "codec/text/tokens.h"

enum { MAX_DEPTH = 2, MAX_QUOTED = 24 };

static const char ROW_NAMES[] =
    "this column seems to name the rows; save without it (row.names=FALSE, index=False)";
static const char DOUBTFUL_COMMA[] =
    "this may be a decimal comma or a separator; write 0.5, or 0, 5 with a space";

/* What stood between two numbers of a row. */
enum { GAP_SPACE = 1, GAP_COMMA = 2, GAP_SEMICOLON = 4 };

typedef struct {
    const TextOptions *options;
    TextScan *scan;
    TextLines lines;
    const char *line;
    bool started, one_line; /* the latter is known from the first line of numbers on */
    bool in_call;           /* of array( or the like, whose other arguments are skipped */
    int depth;
    CommaRole commas;
    TextPlace comma_doubt;  /* the first comma that may group thousands; line 0 if none */
    bool has_decimal_comma; /* some comma in a number cannot be grouping thousands */
    TextPlace first_point;  /* line 0 if none */
    bool point_is_decimal;  /* some point cannot have grouped thousands */
    bool has_semicolons;    /* between numbers, as from spreadsheets whose points do group thousands */
    TextPlace lone_comma;   /* the first of a line such as 0,25; line 0 if none */
    int64_t lone_commas, lone_zeros; /* such lines, and those of them that would be below 1 */
    bool padded_decimals;            /* as in 0,0625 */
    bool title_is_indented;
    int64_t row_length;
    int64_t indent; /* empty cells before the first number of every row */
    /* Of the current line: */
    int64_t marks;      /* commas and semicolons since the last number */
    unsigned gap, gaps; /* the present one and all before it */
} Scanner;

static TextPlace place_of(const Scanner *scanner, const char *at) {
    TextPlace place = {scanner->lines.number, 1};
    for (const char *c = scanner->line; c < at; c++) {
        place.column += (*c & 0xc0) != 0x80;
    }
    return place;
}

static bool fail_token(const Scanner *scanner, const char *at, const char *cause, Error *error) {
    char token[MAX_QUOTED + 1];
    const size_t length = MIN((size_t)(token_end(at) - at), MAX_QUOTED);
    for (size_t i = 0; i < length; i++) {
        token[i] = (char)(at[i] >= ' ' && at[i] <= '~' ? at[i] : '?');
    }
    token[length] = '\0';
    const TextPlace place = place_of(scanner, at);
    return FAIL_AT(error, place, "\"%s\" %s", token, cause);
}

static bool fail_here(const Scanner *scanner, const char *at, const char *cause, Error *error) {
    const TextPlace place = place_of(scanner, at);
    return FAIL_AT(error, place, "%s", cause);
}

static void end_row(Scanner *scanner, const char *at) {
    TextScan *scan = scanner->scan;
    if (scanner->row_length > 0) {
        scan->last_line = scanner->lines.number;
        if (scan->row_count < HEAD_ROWS) {
            scan->rows[scan->row_count] = (TextRow){scanner->row_length, place_of(scanner, at)};
        } else if (scan->misfit.length == 0 && scanner->row_length != scan->rows[HEAD_ROWS - 1].length) {
            scan->misfit = (TextRow){scanner->row_length, place_of(scanner, at)};
        }
        scan->row_count++;
    }
    scanner->row_length = scanner->marks = 0;
    scanner->gap = GAP_SPACE;
}

static bool take_run(Scanner *scanner, const char **at, Error *error) {
    const unsigned gap = **at == ' ' || **at == '\t'                         ? GAP_SPACE
                         : **at == ',' && scanner->commas == COMMAS_SEPARATE ? GAP_COMMA
                                                                             : 0;
    int64_t values[RUN_BATCH];
    for (size_t count; gap && (count = take_whole_numbers(at, values)) > 0;) {
        if (!list_add_wholes(&scanner->scan->rest, values, count, error)) {
            return false;
        }
        scanner->scan->count += (int64_t)count;
        scanner->scan->bare_count += (int64_t)count;
        scanner->row_length += (int64_t)count;
        scanner->gaps |= gap;
    }
    return true;
}

static bool check_gap(Scanner *scanner, const char *at, Error *error) {
    if (scanner->row_length == 0) {
        if (scanner->scan->row_count == 0) {
            scanner->indent = scanner->marks;
            if (scanner->marks == 0 && (scanner->title_is_indented || starts_with_row_name(scanner->line))) {
                return fail_here(scanner, at, ROW_NAMES, error);
            }
        }
        return scanner->marks == scanner->indent || scanner->scan->prefix_width > 0 ||
               scanner->scan->nested ||
               fail_here(scanner, at, "this row starts in another column than the first: a cell is empty",
                         error);
    }
    if (scanner->marks > 1) {
        return fail_here(scanner, at, "the cell before this one is empty; write 0 for no weight", error);
    }
    scanner->gaps |= scanner->gap;
    return true;
}

static void note_point(Scanner *scanner, const char *start, const char *end) {
    const char *point = scanner->point_is_decimal ? NULL : memchr(start, '.', (size_t)(end - start));
    if (point) {
        scanner->first_point =
            scanner->first_point.line > 0 ? scanner->first_point : place_of(scanner, point);
        scanner->point_is_decimal = !may_group_thousands(start, point) || point + 4 != end;
    }
}

/* ImageMagick writes - or nan for a tap that is not part of the kernel. */
static const char *skip_unused_tap(const Scanner *scanner, const char *at) {
    const size_t length = *at == '-' ? 1 : strncasecmp(at, "nan", 3) == 0 ? 3 : 0;
    return scanner->options->is_kernel && scanner->scan->prefix_width > 0 && length > 0 &&
                   at_token_end(at + length)
               ? at + length
               : NULL;
}

static void note_decimal_comma(Scanner *scanner, const char *comma, bool may_be_thousands) {
    scanner->has_decimal_comma |= !may_be_thousands;
    if (may_be_thousands && scanner->comma_doubt.line == 0) {
        scanner->comma_doubt = place_of(scanner, comma);
    }
}

/* Returns the number's end, or NULL after a failure. */
static const char *read_number(Scanner *scanner, const char *at, Number *number, Error *error) {
    const char *end = scanner->scan->prefix_width > 0 ? skip_unused_tap(scanner, at) : NULL;
    if (end) {
        *number = (Number){.is_whole = true};
        return end;
    }
    if (scanner->depth == 0 && (end = quoted_comma_cell(scanner->line, at))) {
        if (token_number(at, ',', number) != end) {
            fail_here(scanner, at, "this quoted cell is not one number; remove any thousands separators",
                      error);
            return NULL;
        }
        const char *comma = strchr(at, ',');
        note_decimal_comma(scanner, comma, may_group_thousands(at, comma) && comma + 4 == end);
        return end;
    }
    const bool decimal_comma =
        scanner->commas == COMMAS_DECIMAL || scanner->commas == COMMAS_DECIMAL_OR_THOUSANDS;
    if (!(end = token_number(at, decimal_comma ? ',' : '.', number))) {
        fail_token(scanner, at,
                   decimal_comma && token_number(at, '.', number)
                       ? "has a decimal point where others have a decimal comma"
                       : "is not a number",
                   error);
    }
    return end;
}

static bool take_number(Scanner *scanner, const char **at, Error *error) {
    TextScan *scan = scanner->scan;
    Number number;
    const char *end = read_number(scanner, *at, &number, error);
    if (!end) {
        return false;
    }
    if (scanner->options->is_kernel && !isfinite(number.real)) {
        return fail_token(scanner, *at, "cannot be a weight", error);
    }
    if (!check_gap(scanner, *at, error)) {
        return false;
    }
    note_point(scanner, *at, end);
    if (scan->count < HEAD_NUMBERS) {
        scan->head[scan->count] = number;
    } else if (!list_add(&scan->rest, &number, error)) {
        return false;
    }
    scan->count++;
    scan->bare_count += *at + strspn(*at, "+-0123456789") >= end;
    scanner->row_length++;
    scanner->marks = 0;
    scanner->gap = GAP_SPACE;
    *at = end;
    return scan->count < HEAD_NUMBERS || take_run(scanner, at, error);
}

static bool take_bracket(Scanner *scanner, const char *at, Error *error) {
    /* ]' is MATLAB's transposition, unless an earlier apostrophe shows that it closes a quotation. */
    if (*at == ']' && at[1] == '\'' && strchr(scanner->line, '\'') == at + 1) {
        return fail_here(scanner, at + 1, "a transposition is not read; write the rows out", error);
    }
    end_row(scanner, at);
    scanner->depth += *at == '[' || *at == '{' ? 1 : -1;
    scanner->scan->nested |= scanner->depth == MAX_DEPTH;
    return scanner->depth < 0
               ? fail_here(scanner, at, "this bracket closes nothing", error)
               : scanner->depth <= MAX_DEPTH ||
                     fail_here(scanner, at, "text holds two axes at most; use .npy for more", error);
}

/* Decimal commas mean the same on every line, so the first line that shows their role settles it. */
static bool settle_commas(Scanner *scanner, const char *start, Error *error) {
    const char *comma =
        scanner->commas == COMMAS_SEPARATE || scanner->commas == COMMAS_DECIMAL ? NULL : strchr(start, ',');
    if (!comma) {
        return true;
    }
    const bool in_code =
        scanner->depth > 0 || scanner->scan->prefix_width > 0 || *start == '[' || *start == '{';
    const CommaRole role = in_code ? COMMAS_SEPARATE : comma_role(scanner->line, start, scanner->one_line);
    if (role == COMMAS_DECIMAL_OR_COLUMNS) {
        return fail_here(scanner, comma, DOUBTFUL_COMMA, error);
    }
    if (scanner->commas == COMMAS_UNSEEN || role == COMMAS_DECIMAL) {
        scanner->commas = role;
    }
    if (role == COMMAS_DECIMAL || role == COMMAS_DECIMAL_OR_THOUSANDS) {
        note_decimal_comma(scanner, comma, role == COMMAS_DECIMAL_OR_THOUSANDS);
    }
    return true;
}

static void note_lone_comma(Scanner *scanner, const char *start) {
    const char *comma = scanner->lone_commas == scanner->scan->row_count ? find_lone_comma(start) : NULL;
    if (comma) {
        scanner->lone_comma = scanner->lone_commas++ ? scanner->lone_comma : place_of(scanner, comma);
        scanner->lone_zeros += strtol(start, NULL, 10) == 0 && strtol(comma + 1, NULL, 10) != 0;
        scanner->padded_decimals |= comma[1] == '0' && is_digit(comma[2]);
    }
}

/* Whether every row is like 0,25, which may be two columns or one number with a decimal comma. */
static bool has_only_lone_commas(const Scanner *scanner) {
    return scanner->commas == COMMAS_SEPARATE && scanner->lone_commas == scanner->scan->row_count;
}

/* A matrix may well start with a column of zeros, but not a kernel. */
static bool seems_decimal_column(const Scanner *scanner) {
    const int64_t rows = scanner->scan->row_count;
    return has_only_lone_commas(scanner) && rows > 1 &&
           (scanner->padded_decimals || (scanner->options->is_kernel && scanner->lone_zeros == rows));
}

static bool take_numbers(Scanner *scanner, const char *at, Error *error) {
    const char *start = at, *last_end = at;
    const int64_t count_before = scanner->scan->count;
    const bool starts_in_code = scanner->depth > 0 || *at == '[' || *at == '{';
    scanner->gaps = 0;
    while (!at_line_end(at = skip_spaces(at))) {
        if (scanner->in_call && scanner->depth == 0 && scanner->scan->count > 0) {
            at += strcspn(at, ")");
            scanner->in_call = *at != ')';
            at += *at == ')';
        } else if (*at == ';' && (scanner->depth > 0 || scanner->one_line)) {
            end_row(scanner, at++);
        } else if (*at == ',' || *at == ';') {
            scanner->gap = *at++ == ',' ? GAP_COMMA : GAP_SEMICOLON;
            scanner->marks++;
        } else if (*at == '[' || *at == ']' || *at == '{' || *at == '}') {
            if (!take_bracket(scanner, at++, error)) {
                return false;
            }
        } else if (take_number(scanner, &at, error)) {
            last_end = at;
        } else {
            return false;
        }
    }
    const char *refusal = starts_in_code
                              ? NULL
                              : doubts_see_line(&scanner->scan->doubts, scanner->line, at,
                                                scanner->lines.number, scanner->scan->count - count_before);
    if (refusal) {
        return fail_here(scanner, at, refusal, error);
    }
    /* Mixed separators suggest grouped thousands, as in "1 234;5 678" or "1,234.5 6,789.0", which would be
     * misread. Rows after an ImageMagick prefix may mix them. */
    scanner->has_semicolons |= scanner->gaps & GAP_SEMICOLON;
    const bool is_mixed = (scanner->gaps & (scanner->gaps - 1)) || find_spaced_thousands(start);
    if (is_mixed && !scanner->one_line && scanner->scan->prefix_width == 0) {
        return fail_here(scanner, start,
                         "the numbers are separated in more than one way; remove any thousands separators",
                         error);
    }
    if (scanner->depth < MAX_DEPTH) {
        end_row(scanner, last_end);
    }
    return true;
}

static const char *take_count(const char *at, int64_t *count) {
    for (*count = 0; is_digit(*at) && *count <= MAX_SIDE; at++) {
        *count = *count * 10 + (*at - '0');
    }
    return at;
}

/* ImageMagick's "3x3:", "3x3+1+1:" or "3:", with numbers after it. A title may start the same way. */
static const char *take_size_prefix(TextScan *scan, const char *line) {
    int64_t width, height, x = -1, y = -1;
    const char *at = take_count(line, &width);
    height = width;
    if (*at == 'x' || *at == 'X') {
        at = take_count(at + 1, &height);
    }
    if (*at == '+') {
        at = take_count(at + 1, &x);
        at = *at == '+' ? take_count(at + 1, &y) : line;
    }
    at = skip_spaces(at);
    if (*at != ':' || width == 0 || height == 0 || count_tokens(at + 1).starts_with_word) {
        return line;
    }
    scan->prefix_width = width;
    scan->prefix_height = height;
    scan->anchor_x = (int)x;
    scan->anchor_y = (int)y;
    return at + 1;
}

/* A title must not swallow a first row that has a slip in it. */
static bool is_title(Scanner *scanner, const char *line) {
    TextScan *scan = scanner->scan;
    const TokenCounts counts = count_tokens(line);
    const int64_t others = counts.numbers + counts.faults;
    if (counts.words == 0 || counts.words > others) {
        return counts.words > 0;
    }
    if (scan->doubtful.numbers > 0 || (!counts.starts_with_word && counts.words < 2 && others > 1)) {
        return false;
    }
    scan->doubtful.numbers = others;
    scan->doubtful.words = counts.words;
    fail_token(scanner, counts.first_other, "is not a number; if this line is a title, start it with #",
               &scan->doubt);
    return true;
}

/* SExtractor divides a kernel by the sum of its weights' magnitudes, unless the first line is CONV NONORM. */
static bool asks_for_normalizing(const char *title) {
    return strncmp(title, "CONV", 4) == 0 && at_token_end(title + 4) &&
           (at_line_end(skip_spaces(title + 4)) || strncmp(skip_spaces(title + 4), "NORM", 4) == 0);
}

static bool take_line(Scanner *scanner, Error *error) {
    const char *at = skip_spaces(scanner->line);
    if (!scanner->started) {
        const char *first = at;
        at = skip_code_prefix(take_size_prefix(scanner->scan, at));
        if (at == first && is_title(scanner, at)) {
            doubts_see_title(&scanner->scan->doubts, scanner->line, scanner->lines.number);
            scanner->scan->normalizes |= asks_for_normalizing(at);
            scanner->title_is_indented = *at == ',' || *at == ';';
            const char *slash = scanner->options->is_kernel ? find_fraction(at) : NULL;
            return !slash ||
                   fail_here(scanner, slash,
                             "this fraction may scale the rows; use --divisor, or start a title with #",
                             error);
        }
        scanner->in_call |= memchr(first, '(', (size_t)(at - first)) != NULL;
        scanner->started = holds_tokens(at);
        scanner->one_line = scanner->started && !holds_tokens(lines_ahead(&scanner->lines));
    }
    note_lone_comma(scanner, at);
    return settle_commas(scanner, at, error) && take_numbers(scanner, at, error);
}

static bool take_lines(Scanner *scanner, Error *error) {
    for (;;) {
        if (!lines_next(&scanner->lines, &scanner->line, error)) {
            return false;
        }
        if (!scanner->line) {
            break;
        }
        if (!take_line(scanner, error)) {
            return false;
        }
    }
    if (seems_decimal_column(scanner)) {
        return FAIL_AT(error, scanner->lone_comma, "%s", DOUBTFUL_COMMA);
    }
    if (has_only_lone_commas(scanner)) {
        scanner->scan->doubts.lines[DOUBT_LONE_COMMA] = scanner->lone_comma.line;
    }
    if (scanner->comma_doubt.line > 0 && !scanner->has_decimal_comma) {
        return FAIL_AT(error, scanner->comma_doubt, "%s",
                       "this comma may mark decimals or thousands; write 1.234 or 1234");
    }
    if (scanner->first_point.line > 0 && scanner->has_decimal_comma) {
        return FAIL_AT(error, scanner->first_point, "%s",
                       "this number has a point where others have a decimal comma");
    }
    if (scanner->first_point.line > 0 && scanner->has_semicolons && !scanner->point_is_decimal) {
        return FAIL_AT(error, scanner->first_point, "%s",
                       "between semicolons this point may mark decimals or thousands; write 1,234 or 1234");
    }
    return scanner->depth == 0 || FAIL(error, "line %" PRId64 ": the text ends before its brackets close",
                                       scanner->lines.number - 1);
}

bool text_scan(Input *input, const TextOptions *options, TextScan *scan, Error *error) {
    *scan = (TextScan){.rest.max_memory = options->max_memory, .anchor_x = -1, .anchor_y = -1};
    Scanner scanner = {.options = options, .scan = scan};
    const bool ok =
        lines_open(&scanner.lines, input, options->max_memory, error) && take_lines(&scanner, error);
    lines_close(&scanner.lines);
    return ok && (!input->failure || FAIL(error, "cannot read: %s", strerror(input->failure)));
}
