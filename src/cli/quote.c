#include "cli/quote.h"

#include <stdbool.h>
#include <string.h>

/* Length of the well-formed multi-byte UTF-8 sequence at `bytes`, or 0. */
static int sequence_length(const unsigned char *bytes) {
    const int lead = bytes[0], length = lead < 0xc2 || lead > 0xf4 ? 0
                                        : lead < 0xe0              ? 2
                                        : lead < 0xf0              ? 3
                                                                   : 4;
    int low = lead == 0xe0   ? 0xa0
              : lead == 0xf0 ? 0x90
                             : 0x80,
        high = lead == 0xed   ? 0x9f
               : lead == 0xf4 ? 0x8f
                              : 0xbf;
    for (int i = 1; i < length; i++, low = 0x80, high = 0xbf) {
        if (bytes[i] < low || bytes[i] > high) {
            return 0;
        }
    }
    return length;
}

void write_json_text(FILE *file, const char *text) {
    fputc('"', file);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        const int length = sequence_length(c);
        if (length) {
            fwrite(c, 1, (size_t)length, file);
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
