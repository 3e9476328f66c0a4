#include "cli/quote.h"

#include <iconv.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <wchar.h>

/* Length of the well-formed multi-byte UTF-8 sequence at `text`, or 0. */
static size_t sequence_length(const unsigned char *text) {
    iconv_t decoder;
    if (*text < 0x80 || (intptr_t)(decoder = iconv_open("WCHAR_T", "UTF-8")) == -1) {
        return 0;
    }
    wchar_t character = 0;
    char *from = (char *)text, *to = (char *)&character;
    iconv(decoder, &from, &(size_t){strlen(from)}, &to, &(size_t){sizeof character});
    iconv_close(decoder);
    return character <= 0x10ffff ? (size_t)(from - (char *)text) : 0;
}

void write_json_text(FILE *file, const char *text) {
    fputc('"', file);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        const size_t length = sequence_length(c);
        if (length) {
            fwrite(c, 1, length, file);
            c += length - 1;
        } else if (*c < ' ' || *c >= 0x80) {
            fprintf(file, "\\u%04x", *c < ' ' ? *c : 0xdc00 + *c);
        } else {
            fprintf(file, *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
        }
    }
    fputc('"', file);
}

void write_csv_text(FILE *file, const char *text) {
    const bool formula = text[0] && text[1] && strchr("=+-@\t\r", text[0]);
    if (!formula && !strpbrk(text, "\",;\r\n")) {
        fputs(text, file);
        return;
    }
    fputs(formula ? "\"'" : "\"", file);
    for (const char *c = text; *c; c++) {
        fprintf(file, *c == '"' ? "\"%c" : "%c", *c);
    }
    fputc('"', file);
}
