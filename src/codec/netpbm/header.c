#include "codec/netpbm/header.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "codec/format.h"
#include "codec/text/number.h"

enum { WORD_SIZE = 64, MAX_DIGITS = 18 };

typedef struct {
    Input *input;
    Metadata *metadata;
    int last; /* the byte taken last */
    bool saw_bare_lf;
    char word[WORD_SIZE];
} Scanner;

bool netpbm_recognises(const uint8_t *head, size_t size) {
    return size >= 3 && head[0] == 'P' && head[1] && strchr("1234567fF", head[1]) &&
           (netpbm_is_space(head[2]) || head[2] == '#');
}

const FileFormat *netpbm_format(int kind) {
    static const char *const by_digit[] = {"pbm", "pgm", "ppm", "pbm", "pgm", "ppm", "pam"};
    return format_named(is_digit(kind) ? by_digit[kind - '1'] : "pfm");
}

/* Returns the line end that closes it. */
static int take_comment(const Scanner *scanner) {
    Buffer text = {0};
    bool is_kept = true;
    int c;
    while ((c = input_byte(scanner->input)) >= 0 && c != '\n' && c != '\r') {
        is_kept = is_kept && metadata_has_room(scanner->metadata, text.size, "comment") &&
                  ((c == ' ' && text.size == 0) || buffer_append(&text, &(uint8_t){(uint8_t)c}, 1, NULL));
    }
    if (is_kept && text.size > 0) {
        metadata_add(scanner->metadata, (Blob){.kind = BLOB_COMMENT}, text.data, text.size);
    }
    buffer_free(&text);
    return c;
}

static int take(Scanner *scanner) {
    int c = input_byte(scanner->input);
    c = c == '#' ? take_comment(scanner) : c;
    scanner->saw_bare_lf |= c == '\n' && scanner->last != '\r';
    return scanner->last = c;
}

/* Takes a word and the one space that ends it. */
static bool take_word(Scanner *scanner, Error *error) {
    while (netpbm_is_space(take(scanner))) {
    }
    size_t length = 0;
    for (; scanner->last >= 0 && !netpbm_is_space(scanner->last); take(scanner)) {
        if (length + 1 == WORD_SIZE) {
            return FAIL(error, "the Netpbm header is damaged");
        }
        scanner->word[length++] = (char)(scanner->last > ' ' && scanner->last <= '~' ? scanner->last : '?');
    }
    scanner->word[length] = '\0';
    return scanner->last >= 0 || FAIL(error, "the file is truncated within its header");
}

static bool take_count(Scanner *scanner, const char *what, int64_t *count, Error *error) {
    if (!take_word(scanner, error)) {
        return false;
    }
    const char *digits = scanner->word + strspn(scanner->word, "0");
    if (strlen(digits) > MAX_DIGITS) {
        return FAIL(error, "the %s %s is over the limit", what, scanner->word);
    }
    *count = strtoll(digits, NULL, 10);
    return strspn(digits, "0123456789") == strlen(digits) ||
           FAIL(error, "the %s \"%s\" is not a positive whole number", what, scanner->word);
}

static bool take_scale(Scanner *scanner, double *scale, Error *error) {
    if (!take_word(scanner, error)) {
        return false;
    }
    Number number;
    const char *end = number_parse(scanner->word, '.', &number);
    if (!end || *end || !isnormal((float)number.real)) {
        return FAIL(error, "the PFM scale \"%s\" is not a number other than 0", scanner->word);
    }
    *scale = number.real;
    return true;
}

static void take_tuple_type(Scanner *scanner, NetpbmHeader *header) {
    uint64_t tail = 0; /* the last eight letters */
    while (scanner->last >= 0 && scanner->last != '\n') {
        if (take(scanner) > ' ') {
            tail = tail << 8 | (uint64_t)scanner->last;
        }
    }
    header->has_alpha = (tail & 0xffffffffffff) == load_number((const uint8_t *)"_ALPHA", 6, true);
    header->is_cmyk = tail == load_big((const uint8_t *)"CMYK", 4);
}

static bool take_pam_fields(Scanner *scanner, NetpbmHeader *header, Error *error) {
    static const char *const names[] = {"WIDTH", "HEIGHT", "DEPTH", "MAXVAL"};
    int64_t *const fields[] = {&header->width, &header->height, &header->channels, &header->maxval};
    unsigned seen = 0;
    for (;;) {
        if (!take_word(scanner, error)) {
            return false;
        }
        if (strcmp(scanner->word, "ENDHDR") == 0) {
            break;
        }
        if (strcmp(scanner->word, "TUPLTYPE") == 0) {
            take_tuple_type(scanner, header);
            continue;
        }
        size_t i = 0;
        while (i < COUNT_OF(names) && strcmp(scanner->word, names[i]) != 0) {
            i++;
        }
        if (i == COUNT_OF(names)) {
            return FAIL(error, "\"%s\" is not a field of a PAM header", scanner->word);
        }
        if (!take_count(scanner, names[i], fields[i], error)) {
            return false;
        }
        seen |= 1u << i;
    }
    while (scanner->last >= 0 && scanner->last != '\n') {
        take(scanner);
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!(seen >> i & 1)) {
            return FAIL(error, "the PAM header has no %s", names[i]);
        }
    }
    header->has_alpha &= header->channels > 1;
    header->is_cmyk &= header->channels == 4;
    return true;
}

static bool take_fields(Scanner *scanner, NetpbmHeader *header, Error *error) {
    if (header->kind == '7') {
        return take_pam_fields(scanner, header, error);
    }
    header->channels = strchr("36F", header->kind) ? 3 : 1;
    header->maxval = 1;
    if (!take_count(scanner, "width", &header->width, error) ||
        !take_count(scanner, "height", &header->height, error)) {
        return false;
    }
    return strchr("fF", header->kind)
               ? take_scale(scanner, &header->scale, error)
               : strchr("14", header->kind) || take_count(scanner, "maxval", &header->maxval, error);
}

bool netpbm_read_header(Input *input, NetpbmHeader *header, Metadata *metadata, Error *error) {
    const uint8_t *magic;
    const size_t size = input_peek(input, 3, &magic);
    if (!netpbm_recognises(magic, size)) {
        return size < 3 ? FAIL_TRUNCATED(error) : FAIL(error, "what follows the image is not a Netpbm frame");
    }
    *header = (NetpbmHeader){.kind = (char)magic[1]};
    input_advance(input, 2);
    Scanner scanner = {.input = input, .metadata = metadata};
    if (!take_fields(&scanner, header, error)) {
        return false;
    }
    header->ends_in_crlf = scanner.last == '\r' && !scanner.saw_bare_lf;
    return (header->maxval >= 1 && header->maxval <= UINT16_MAX) ||
           FAIL(error, "maxval %" PRId64 " is outside 1 to 65535", header->maxval);
}
