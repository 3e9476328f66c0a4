#include "codec/text_lines.h"

#include "codec/bytes.h"

enum { LOOK_AHEAD = 64 << 10, FIRST_READ = 4096, MAX_READ = 256 << 10, MAX_UTF8 = 3 };

bool lines_open(TextLines *lines, Input *input, size_t max_memory, Error *error) {
    *lines = (TextLines){.input = input, .max_memory = max_memory, .unit = 1};
    const uint8_t *head;
    const size_t size = input_peek(input, 4, &head);
    if (BEGINS_WITH(head, size, "\xff\xfe\0\0") || BEGINS_WITH(head, size, "\0\0\xfe\xff")) {
        lines->unit = 4;
    } else if (BEGINS_WITH(head, size, "\xff\xfe") || BEGINS_WITH(head, size, "\xfe\xff") ||
               (size >= 4 && !head[0] != !head[1] && !head[0] == !head[2] && !head[1] == !head[3])) {
        lines->unit = 2;
    }
    lines->big_endian = lines->unit > 1 && (head[0] == 0 || head[0] == 0xfe);
    if (!buffer_reserve(&lines->text, FIRST_READ, error)) {
        return false;
    }
    lines->text.data[0] = 0;
    return true;
}

void lines_close(TextLines *lines) {
    buffer_free(&lines->text);
}

/* Characters beyond 16 bits occur only in titles and comments, where any stand-in will do. */
static uint8_t *put_utf8(uint8_t *to, uint64_t character) {
    const unsigned code =
        character > 0xffff || (character >> 11) == 0xd800 >> 11 ? 0xfffd : (unsigned)character;
    if (code < 0x80) {
        *to++ = (uint8_t)code;
        return to;
    }
    if (code < 0x800) {
        *to++ = (uint8_t)(0xc0 | code >> 6);
    } else {
        *to++ = (uint8_t)(0xe0 | code >> 12);
        *to++ = (uint8_t)(0x80 | (code >> 6 & 63));
    }
    *to++ = (uint8_t)(0x80 | (code & 63));
    return to;
}

static size_t read_as_utf8(TextLines *lines, uint8_t *to, size_t room) {
    if (lines->unit == 1) {
        return input_read_some(lines->input, to, room);
    }
    const uint8_t *bytes;
    const size_t available = input_peek(lines->input, lines->unit, &bytes);
    const size_t count = MIN(available / lines->unit, room / MAX_UTF8);
    uint8_t *end = to;
    for (size_t i = 0; i < count; i++) {
        end = put_utf8(end, load_number(bytes + i * lines->unit, lines->unit, lines->big_endian));
    }
    input_advance(lines->input, count * lines->unit);
    return (size_t)(end - to);
}

static bool read_more(TextLines *lines, Error *error) {
    Buffer *text = &lines->text;
    if (lines->next > 0) {
        text->size -= lines->next;
        memmove(text->data, text->data + lines->next, text->size);
        lines->next = 0;
    }
    /* Reads grow with the file, so that a small kernel takes little memory. */
    const size_t step = (size_t)MIN(FIRST_READ + input_position(lines->input), MAX_READ);
    const size_t needed = text->size + step + LINE_PADDING + 1;
    if (needed > text->capacity && (!memory_check(text->size, lines->max_memory, error) ||
                                    !buffer_reserve(text, needed + text->size, error))) {
        return false;
    }
    const size_t count = read_as_utf8(lines, text->data + text->size, step);
    const uint8_t *rest;
    if (count == 0 && lines->unit > 1 && input_peek(lines->input, 1, &rest) > 0) {
        return FAIL(error, "the file is truncated within a character");
    }
    if (memchr(text->data + text->size, 0, count)) {
        return FAIL(error, "neither text nor an image format that imgconv reads");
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
