/* The chunks of a PNG that describe it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "codec/deflate/deflate.h"
#include "codec/metadata/exif.h"
#include "codec/metadata/photoshop.h"
#include "codec/png/png_codec.h"

#define XMP_KEYWORD "XML:com.adobe.xmp"
#define COMMENT_KEYWORD "Comment"
#define HEX_KEYWORD                                                                                          \
    "Raw profile type " /* ImageMagick's, and the only way that IPTC is known to go into PNG */

enum { RESOLUTION_SIZE = 9, HEX_LINE_BYTES = 36 };

static bool is_among(const uint8_t *chunk, const char *names) {
    for (; *names; names += 4 + (names[4] == ' ')) {
        if (png_chunk_is(chunk, names)) {
            return true;
        }
    }
    return false;
}

bool png_is_wanted(const uint8_t *chunk) {
    /* These speak of the old pixels, their coding or their time, or they are pixels. */
    return png_is_ancillary(chunk) && !is_among(chunk, "tRNS sBIT hIST sPLT tIME cLLI cLLi iDOT fcTL fdAT");
}

void png_pass_late_chunk(const Reader *reader, const uint8_t *chunk) {
    if (!reader->input.seekable && png_is_wanted(chunk)) {
        READER_NOTE(
            reader,
            "the chunk %.4s comes after the pixels, too late on a pipe, and is left out; name the file "
            "instead",
            (const char *)chunk + 4);
    }
}

static bool expand(const Metadata *metadata, const uint8_t *data, size_t size, const char *label,
                   Buffer *out) {
    const bool expanded = zlib_expand(data, size, metadata->limit, out, NULL);
    if (!expanded) {
        note(metadata->notes, "%s: metadata that is damaged or over the limit of %.4g MB is left out: %s",
             metadata->file, (double)metadata->limit / 1e6, label);
    }
    return expanded;
}

static void take_profile(Metadata *metadata, const uint8_t *data, size_t size) {
    const size_t start = MIN(strnlen((const char *)data, size) + 2, size); /* after a name and a method */
    Buffer profile = {0};
    if (!metadata_find(metadata, BLOB_PROFILE, 0) &&
        expand(metadata, data + start, size - start, "colour profile", &profile)) {
        metadata_add(metadata, (Blob){.kind = BLOB_PROFILE}, profile.data, profile.size);
    }
    buffer_free(&profile);
}

/* The text is a line end, a line with a name and one with a size, and then the digits. Returns the size. */
static size_t decode_hex(uint8_t *text, size_t size) {
    size_t digits = 0;
    for (size_t i = 0, lines = 0; i < size; i++) {
        const int c = text[i], letter = (c | ' ') - 'a';
        lines += c == '\n';
        if (lines >= 3 && (is_digit(c) || (letter >= 0 && letter < 6))) {
            const int value = is_digit(c) ? c - '0' : letter + 10;
            text[digits / 2] = (uint8_t)(digits % 2 ? text[digits / 2] | value : value << 4);
            digits++;
        }
    }
    return digits / 2;
}

static void take_hex(Metadata *metadata, const char *kind, uint8_t *bytes, size_t size) {
    size = decode_hex(bytes, size);
    if (strcmp(kind, "exif") == 0 || strcmp(kind, "APP1") == 0) {
        exif_adopt(metadata, bytes, size);
    } else if (BEGINS_WITH(bytes, size, "8BIM")) {
        photoshop_adopt(metadata, bytes, size);
    } else if (strcmp(kind, "iptc") == 0 || strcmp(kind, "xmp") == 0) {
        const BlobKind blob_kind = kind[0] == 'i' ? BLOB_IPTC : BLOB_XMP;
        if (!metadata_find(metadata, blob_kind, 0)) {
            metadata_add(metadata, (Blob){.kind = blob_kind}, bytes, size);
        }
    } else {
        metadata_add_unfit(metadata, "a raw profile in PNG text");
    }
}

/* Returns false for text that has no meaning to other formats. */
static bool take_known_text(Metadata *metadata, const uint8_t *chunk, size_t size) {
    const uint8_t *data = chunk + PNG_CHUNK_HEAD;
    const char *keyword = (const char *)data;
    const bool is_hex = BEGINS_WITH(data, size, HEX_KEYWORD),
               is_xmp = BEGINS_WITH(data, size, XMP_KEYWORD "\0");
    size_t at = strnlen(keyword, size) + 1;
    if (!(is_hex || is_xmp || BEGINS_WITH(data, size, COMMENT_KEYWORD "\0")) || at >= size) {
        return false;
    }
    const bool is_international = png_chunk_is(chunk, "iTXt");
    const bool is_compressed = is_international ? data[at] != 0 : png_chunk_is(chunk, "zTXt");
    at = MIN(at + (is_international ? 2 : is_compressed), size);
    for (int i = 0; is_international && i < 2; i++) { /* a language and the keyword in it */
        at = MIN(at + strnlen(keyword + at, size - at) + 1, size);
    }
    Buffer text = {0};
    if (is_compressed ? expand(metadata, data + at, size - at, is_xmp ? "XMP" : "PNG text", &text)
                      : buffer_append(&text, data + at, size - at, NULL)) {
        if (is_hex) {
            take_hex(metadata, keyword + strlen(HEX_KEYWORD), text.data, text.size);
        } else if (text.size > 0) {
            const Blob blob = {.kind = is_xmp ? BLOB_XMP : BLOB_COMMENT,
                               .type = is_international ? 0 : TYPE_ASCII};
            metadata_add(metadata, blob, text.data, text.size);
        }
    } else if (!is_compressed) {
        return false;
    }
    buffer_free(&text);
    return true;
}

/* It is kept as three samples of 16 bits, since the output may have another depth and has no palette. */
static void take_background(Metadata *metadata, const PngHeader *header, const uint8_t *chunk, size_t size) {
    const uint8_t *data = chunk + PNG_CHUNK_HEAD;
    const bool is_index = header->colour_type & PNG_HAS_PALETTE,
               is_grey = !(header->colour_type & PNG_HAS_COLOUR);
    if (size != (is_index ? 1u : is_grey ? 2u : 6u)) {
        metadata_note_damage(metadata, "PNG background");
        return;
    }
    uint8_t colour[6];
    for (size_t c = 0; c < 3; c++) {
        const uint32_t value =
            is_index ? header->palette[data[0]][c] : load_big(data + (is_grey ? 0 : 2 * c), 2);
        store_number(colour + 2 * c, 2, true,
                     (uint64_t)value * UINT16_MAX / ((1u << (is_index ? 8 : header->depth)) - 1));
    }
    metadata_add(metadata, (Blob){BLOB_PNG_CHUNK, load_big(chunk + 4, 4), .label = "PNG background"}, colour,
                 sizeof colour);
}

void png_take_metadata(Reader *reader, const PngHeader *header, const uint8_t *chunk) {
    Metadata *metadata = &reader->info.metadata;
    const uint8_t *data = chunk + PNG_CHUNK_HEAD;
    const size_t size = load_big(chunk, 4);
    Blob blob = {.kind = BLOB_PNG_CHUNK, .tag = load_big(chunk + 4, 4)};
    if (png_chunk_is(chunk, "pHYs") && size == RESOLUTION_SIZE && data[8] == 1) {
        metadata->x_dpi = load_big(data, 4) * METRES_PER_INCH;
        metadata->y_dpi = load_big(data + 4, 4) * METRES_PER_INCH;
    } else if (png_chunk_is(chunk, "pHYs")) {
        blob.label =
            size == RESOLUTION_SIZE && memcmp(data, data + 4, 4) == 0 ? "" : "the pixels' aspect ratio";
        metadata_add(metadata, blob, data, size);
    } else if (png_chunk_is(chunk, "iCCP")) {
        take_profile(metadata, data, size);
    } else if (png_chunk_is(chunk, "eXIf")) {
        exif_adopt(metadata, data, size);
    } else if (png_chunk_is(chunk, "bKGD")) {
        take_background(metadata, header, chunk, size);
    } else if (png_chunk_is(chunk, "acTL")) {
        reader->has_more_frames = true;
        reader_leave_out(reader, "only the still image of this animated PNG can be read");
    } else if (is_among(chunk, "tEXt zTXt iTXt")) {
        blob.label = "PNG text";
        if (!take_known_text(metadata, chunk, size)) {
            metadata_add(metadata, blob, data, size);
        }
    } else if (is_among(chunk, "gAMA cHRM sRGB cICP mDCV mDCv pCAL")) {
        blob.label = "PNG colour chunks";
        blob.is_essential = true;
        metadata_add(metadata, blob, data, size);
    } else if ((chunk[7] & ' ') || is_among(chunk, "sCAL sTER")) { /* a small last letter allows copying */
        metadata_add(metadata, blob, data, size);
    } else {
        metadata_add_unfit(metadata, "PNG chunk %.4s", (const char *)chunk + 4);
    }
}

/* Begins a chunk whose data start with a keyword and zeros. */
static size_t begin_keyed(Buffer *out, const char *name, const char *keyword, size_t zeros) {
    const size_t start = png_begin_chunk(out, name);
    buffer_put_text(out, keyword);
    buffer_put(out, NULL, zeros);
    return start;
}

static bool put_profile(Buffer *out, const Buffer *profile, Error *error) {
    const size_t start = begin_keyed(out, "iCCP", "ICC profile", 2);
    const bool compressed = zlib_compress(profile->data, profile->size, DEFAULT_EFFORT, out, error);
    png_end_chunk(out, start);
    return compressed;
}

static void put_text(Buffer *out, const char *keyword, const Blob *blob) {
    bool is_plain = blob->kind == BLOB_COMMENT;
    for (const uint8_t *c = blob->bytes.data; blob->type != TYPE_ASCII && *c; c++) {
        is_plain &= *c < 128;
    }
    const size_t start = begin_keyed(out, is_plain ? "tEXt" : "iTXt", keyword, is_plain ? 1 : 5);
    buffer_put_text(out, blob_text(blob));
    png_end_chunk(out, start);
}

static void put_iptc(Buffer *out, const Buffer *iptc) {
    const size_t start = begin_keyed(out, "tEXt", HEX_KEYWORD "iptc", 1);
    char text[40];
    snprintf(text, sizeof text, "\nIPTC profile\n%8zu\n", iptc->size);
    buffer_put_text(out, text);
    for (size_t i = 0; i < iptc->size; i++) {
        const bool ends_line = (i + 1) % HEX_LINE_BYTES == 0 || i + 1 == iptc->size;
        snprintf(text, sizeof text, "%02x\n", iptc->data[i]);
        buffer_put(out, text, 2u + ends_line);
    }
    png_end_chunk(out, start);
}

static void put_carried(Buffer *out, const Blob *blob, const Metadata *metadata, const ImageFormat *image) {
    char name[5] = "";
    store_number((uint8_t *)name, 4, true, blob->tag);
    /* A file may have only one resolution and one colour space. */
    const bool is_replaced = (strcmp(name, "pHYs") == 0 && metadata->x_dpi > 0) ||
                             (strcmp(name, "sRGB") == 0 && metadata_find(metadata, BLOB_PROFILE, 0));
    if (strcmp(name, "bKGD") == 0) {
        const size_t start = png_begin_chunk(out, name);
        for (size_t c = 0; c < (image->channels < 3 ? 1u : 3u); c++) {
            buffer_put_number(out, 2, true, load_big(blob->bytes.data + 2 * c, sample_size(image->type)));
        }
        png_end_chunk(out, start);
    } else if (!is_replaced) {
        png_put_chunk(out, name, blob->bytes.data, blob->bytes.size);
    }
}

bool png_put_metadata(Buffer *out, const Metadata *metadata, const ImageFormat *image, Error *error) {
    if (metadata->x_dpi != 0) {
        uint8_t resolution[RESOLUTION_SIZE] = {[8] = 1};
        store_number(resolution, 4, true, (uint64_t)llround(metadata->x_dpi / METRES_PER_INCH));
        store_number(resolution + 4, 4, true, (uint64_t)llround(metadata->y_dpi / METRES_PER_INCH));
        png_put_chunk(out, "pHYs", resolution, sizeof resolution);
    }
    bool ok = true;
    EACH_BLOB (blob, metadata) {
        switch (blob->kind) {
        case BLOB_PROFILE: ok = ok && put_profile(out, &blob->bytes, error); break;
        case BLOB_EXIF: png_put_chunk(out, "eXIf", blob->bytes.data, blob->bytes.size); break;
        case BLOB_XMP: put_text(out, XMP_KEYWORD, blob); break;
        case BLOB_COMMENT: put_text(out, COMMENT_KEYWORD, blob); break;
        case BLOB_IPTC: put_iptc(out, &blob->bytes); break;
        case BLOB_PNG_CHUNK: put_carried(out, blob, metadata, image); break;
        default: break;
        }
    }
    return ok;
}
