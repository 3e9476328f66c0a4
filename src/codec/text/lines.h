/* The lines of a text file as UTF-8, whatever its line ends. A byte order mark picks another encoding. */
#pragma once

#include <iconv.h>

#include "codec/io/input.h"
#include "codec/text/number.h"

enum { LINE_PADDING = RUN_OVERREAD }; /* readable bytes after a line's terminator */

typedef struct {
    Input *input;
    size_t max_memory;
    const char *encoding; /* NULL unless there is a decoder */
    iconv_t decoder;
    Buffer text;
    size_t next;    /* where the next line starts */
    bool ended;     /* all of the input is in `text` */
    int64_t number; /* of the line returned last, from 1 */
} TextLines;

bool lines_open(TextLines *lines, Input *input, size_t max_memory, Error *error);
void lines_close(TextLines *lines);

/* `*line` is terminated, has no line end, and lasts until the next call. It is NULL at the end. */
bool lines_next(TextLines *lines, const char **line, Error *error);

/* The text after the line returned last: all of it, or at least its first 64 KiB. */
const char *lines_ahead(const TextLines *lines);
