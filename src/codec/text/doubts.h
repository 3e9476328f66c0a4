/* Text that a spreadsheet or pandas may have meant otherwise than we read it. A cell that would be lost as a
 * comment is refused, and a reading that is a guess gets a note. */
#pragma once

#include "core/memory.h"

typedef enum {
    DOUBT_TITLE,
    DOUBT_COMMENT,
    DOUBT_EMPTY_ROW,
    DOUBT_EMPTY_COLUMN,
    DOUBT_DOUBLE_TAB,
    DOUBT_NUMBERED_HEADER,
    DOUBT_PANDAS_HEADER,
    DOUBT_LONE_COMMA,
    DOUBT_COUNT
} Doubt;

/* Start from {0}. */
typedef struct {
    int64_t lines[DOUBT_COUNT]; /* where each first arose, or 0 */
    int64_t width, rows;        /* of the numbers so far */
    int64_t blank_line;         /* since the last row, or 0 */
    int64_t numbered_title;     /* the line of a title with one number in it, or 0 */
    int64_t headings[3];        /* in the last title, split at semicolons, tabs or commas */
    struct {
        int64_t line, cells;
    } possible_row; /* a comment that is doubtful if it proves as long as the rows */
} TextDoubts;

void doubts_see_title(TextDoubts *doubts, const char *line, int64_t line_number);

/* Looks at a line outside brackets, which held `numbers` and whose text ends or turns into a comment at
 * `rest`. Returns why that comment must be refused, or NULL. */
const char *doubts_see_line(TextDoubts *doubts, const char *line, const char *rest, int64_t line_number,
                            int64_t numbers);

void doubts_report(const TextDoubts *doubts, const char *name, const Notes *notes);
