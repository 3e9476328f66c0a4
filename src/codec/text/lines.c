#include "codec/text/lines.h"

#include <inttypes.h>

#include "codec/io/bytes.h"

enum { LOOK_AHEAD = 64 << 10, FIRST_READ = 4096, MAX_READ = 256 << 10, LONGEST_CHARACTER = 4 };

/* The encoding that a byte order mark names, or NULL for text that needs no decoding. */
static const char *marked_encoding(const uint8_t *head, size_t size) {
    return BEGINS_WITH(head, size, "\xff\xfe\0\0")   ? "UTF-32LE"
           : BEGINS_WITH(head, size, "\0\0\xfe\xff") ? "UTF-32BE"
           : BEGINS_WITH(head, size, "\xff\xfe")     ? "UTF-16LE"
           : BEGINS_WITH(head, size, "\xfe\xff")     ? "UTF-16BE"
                                                     : NULL;
}

bool lines_open(TextLines *lines, Input *input, size_t max_memory, Error *error) {
    *lines = (TextLines){.input = input, .max_memory = max_memory};
    const uint8_t *head;
    const size_t size = input_peek(input, LONGEST_CHARACTER, &head);
    const char *encoding = marked_encoding(head, size);
    if (encoding && (intptr_t)(lines->decoder = iconv_open("UTF-8", encoding)) == -1) {
        return FAIL(error, "the C library here cannot decode %s", encoding);
    }
    lines->encoding = encoding;
    if (!buffer_reserve(&lines->text, FIRST_READ, error)) {
        return false;
    }
    lines->text.data[0] = 0;
    return true;
}

void lines_close(TextLines *lines) {
    if (lines->encoding) {
        iconv_close(lines->decoder);
    }
    buffer_free(&lines->text);
}

static size_t read_as_utf8(TextLines *lines, uint8_t *to, size_t room) {
    if (!lines->encoding) {
        return input_read_some(lines->input, to, room);
    }
    const uint8_t *bytes;
    size_t left = input_peek(lines->input, LONGEST_CHARACTER, &bytes);
    char *from = (char *)bytes, *end = (char *)to;
    /* It stops before a character that it cannot decode. The next call then gives nothing. */
    iconv(lines->decoder, &from, &left, &end, &room);
    input_advance(lines->input, (size_t)(from - (char *)bytes));
    return (size_t)(end - (char *)to);
}

static bool read_more(TextLines *lines, Error *error) {
    Buffer *text = &lines->text;
    if (lines->next > 0) {
        text->size -= lines->next;
        memmove(text->data, text->data + lines->next, text->size);
        lines->next = 0;
    }
    /* Reads grow with the file, so that a small kernel takes little memory. */
    const size_t wanted = (size_t)MIN(FIRST_READ + input_position(lines->input), MAX_READ);
    const size_t needed = text->size + wanted + LINE_PADDING + 1;
    if (needed > text->capacity && (!memory_check(text->size, lines->max_memory, error) ||
                                    !buffer_reserve(text, needed + text->size, error))) {
        return false;
    }
    const size_t count = read_as_utf8(lines, text->data + text->size, wanted);
    const uint8_t *rest;
    if (count == 0 && lines->encoding && input_peek(lines->input, 1, &rest) > 0) {
        return FAIL(error, "the %s text has a damaged or incomplete character after %" PRIu64 " bytes",
                    lines->encoding, input_position(lines->input));
    }
    if (memchr(text->data + text->size, 0, count)) {
        return FAIL(error, "neither text nor an image format that imgconv reads (UTF-16 text needs a byte "
                           "order mark)");
    }
    lines->ended = count == 0;
    text->size += count;
    memset(text->data + text->size, 0, LINE_PADDING + 1);
    return true;
}

bool lines_next(TextLines *lines, const char **line, Error *error) {
    size_t length = 0;
    for (;;) {
        length += strcspn(lines_ahead(lines) + length, "\r\n");
        if (lines->ended || lines->next + length + LOOK_AHEAD < lines->text.size) {
            break;
        }
        if (!read_more(lines, error)) {
            return false;
        }
    }
    char *start = (char *)lines->text.data + lines->next, *end = start + length;
    *line = *start ? start : NULL;
    lines->next += length + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
    lines->number++;
    *end = '\0';
    if (BEGINS_WITH(start, length, "\xef\xbb\xbf")) {
        *line += 3;
    }
    return true;
}

const char *lines_ahead(const TextLines *lines) {
    return (const char *)lines->text.data + lines->next;
}
