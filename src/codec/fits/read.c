/* FITS input through CFITSIO: the first image of a file, plane by plane, with its rows in the file's order.
 */
#include <stdio.h>

#include "codec/format.h"
#include "codec/io/library.h"

bool fits_recognises(const uint8_t *head, size_t size) {
    return BEGINS_WITH(head, size, "SIMPLE  =");
}

#ifdef HAVE_cfitsio
#include <fitsio.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "codec/text/number.h"

#define FILE_FUNCTIONS(X) X(fits_is_reentrant) X(ffdkopn) X(ffomem) X(ffclos) X(ffgerr) X(ffcmsg) X(fffree)
#define HEADER_FUNCTIONS(X) X(ffmahd) X(ffthdu) X(ffghadll) X(ffgkyd) X(ffgkyjj) X(ffcnvthdr2str) X(ffgcno)
#define IMAGE_FUNCTIONS(X) X(ffgiprll) X(ffgiet) X(ffgpv) X(ffgsv) X(fits_is_compressed_image)
#define FUNCTIONS(X) FILE_FUNCTIONS(X) HEADER_FUNCTIONS(X) IMAGE_FUNCTIONS(X)
DEFINE_LIBRARY("cfitsio", "libcfitsio.so." AS_TEXT(CFITSIO_SONAME), FUNCTIONS, NULL);

enum { MOST_AXES = 9, BLOCK = 2880 };

typedef struct {
    fitsfile *file;
    void *memory; /* the library keeps the addresses of these two */
    size_t memory_size;
    int status; /* after a failure, the library does nothing more */
    ImageFormat format;
    int64_t magnitude, planes, plane;
    int axes;
    LONGLONG sides[MOST_AXES];
    bool is_compressed, blanks_to_nan, lacks_padding;
} FitsReader;

/* The library is safe in threads only if it was built to be. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static FitsReader *enter(const Reader *reader) {
    if (!api.fits_is_reentrant()) {
        pthread_mutex_lock(&lock);
    }
    return reader->state;
}

static bool leave(const FitsReader *fits, bool ok, Error *error) {
    char text[FLEN_STATUS];
    api.ffgerr(fits->status, text);
    api.ffcmsg();
    if (!api.fits_is_reentrant()) {
        pthread_mutex_unlock(&lock);
    }
    if (fits->status == END_OF_FILE || fits->status == READ_ERROR) {
        return FAIL_TRUNCATED(error);
    }
    return fits->status == 0 ? ok : FAIL(error, "cannot read the FITS file: %s", text);
}

/* The library never gets the file's name, in which it would see filters, sections and addresses. */
static bool open_file(FitsReader *fits, Input *input, Error *error) {
    static const uint8_t padding[BLOCK];
    char path[32];
    if (input->descriptor >= 0) {
        snprintf(path, sizeof path, "/dev/fd/%d", input->descriptor);
        return api.ffdkopn(&fits->file, path, READONLY, &fits->status) == 0;
    }
    Buffer *window = &input->window;
    const size_t padded = ROUND_UP(window->size, BLOCK);
    if (!buffer_reserve(window, padded, error) ||
        !buffer_append(window, padding, padded - window->size, error)) {
        return false;
    }
    fits->memory = window->data;
    fits->memory_size = padded;
    snprintf(path, sizeof path, "at%p", fits->memory);
    return api.ffomem(&fits->file, path, READONLY, &fits->memory, &fits->memory_size, 0, NULL,
                      &fits->status) == 0;
}

/* Some cameras do not fill up the last block, and the library reads only whole ones. */
static bool reopen_padded(Reader *reader, FitsReader *fits, int number, Error *error) {
    api.ffclos(fits->file, &fits->status);
    fits->file = NULL;
    return input_load(&reader->input, reader->options.max_memory, error) &&
           open_file(fits, &reader->input, error) && api.ffmahd(fits->file, number, NULL, &fits->status) == 0;
}

/* What describes the storage, and what filtering makes untrue. The lengths of a cube's further axes stay. */
static bool is_stale(const char *card) {
    static const char keys[] =
        " SIMPLE XTENSION BITPIX NAXIS NAXIS1 NAXIS2 EXTEND NEXTEND PCOUNT GCOUNT GROUPS BSCALE "
        "BZERO BLANK END CHECKSUM DATASUM DATAMIN DATAMAX DATAMEAN GOODMIN GOODMAX GOODMEAN ";
    char key[16];
    snprintf(key, sizeof key, " %.*s ", (int)MIN(strcspn(card, " "), 8), card);
    return strstr(keys, key) != NULL;
}

static void take_header(FitsReader *fits, Metadata *metadata) {
    char *header = NULL;
    int count = 0;
    /* This gives a compressed image the header that it had before. */
    api.ffcnvthdr2str(fits->file, 0, NULL, 0, &header, &count, &fits->status);
    for (const char *card = header; fits->status == 0 && strnlen(card, CARD_SIZE) == CARD_SIZE;
         card += CARD_SIZE) {
        const bool is_extension = header[0] == 'X', is_axis = BEGINS_WITH(card, CARD_SIZE, "NAXIS");
        const Blob blob = {BLOB_FITS_CARD, is_extension, .label = is_axis ? "" : NULL,
                           .is_essential = is_axis || BEGINS_WITH(card, CARD_SIZE, "BUNIT ")};
        if (!is_stale(card) && strspn(card, " ") < CARD_SIZE) {
            metadata_add(metadata, blob, card, CARD_SIZE);
        }
    }
    api.fffree(header, &(int){0});
}

static double real_key(const FitsReader *fits, const char *key, double fallback) {
    double value;
    return api.ffgkyd(fits->file, key, &value, NULL, &(int){0}) == 0 ? value : fallback;
}

/* Unsigned samples of 8 and 16 bits are pictures, as in .npy. Scaled ones become their physical values. */
static void choose_type(FitsReader *fits, int stored_bits, Metadata *metadata) {
    int bits = 0;
    api.ffgiet(fits->file, &bits, &fits->status);
    const double scale = real_key(fits, "BSCALE", 1), zero = real_key(fits, "BZERO", 0);
    SampleType *type = &fits->format.type;
    *type = bits == BYTE_IMG                              ? IMGCONV_U8
            : bits == USHORT_IMG                          ? IMGCONV_U16
            : bits == FLOAT_IMG                           ? IMGCONV_F32
            : bits == DOUBLE_IMG || bits == ULONGLONG_IMG ? IMGCONV_F64
            : bits == ULONG_IMG || bits == LONGLONG_IMG   ? IMGCONV_I64
                                                          : IMGCONV_I32;
    const bool is_picture = *type == IMGCONV_U8 || *type == IMGCONV_U16;
    fits->format.maxval = is_picture ? sample_white(*type) : 0;
    const double reach = ldexp(fabs(scale), stored_bits - (stored_bits > 8)) + fabs(zero);
    fits->magnitude = !is_picture && !sample_is_float(*type) && reach < 0x1p62 ? (int64_t)reach : 0;
    LONGLONG blank;
    const bool has_tile_blank = api.ffgkyjj(fits->file, "ZBLANK", &blank, NULL, &(int){0}) == 0;
    if (stored_bits < 0) {
        /* Tiles may hold floats as integers, with one for NaN. Asking for that in others would lose
         * infinities. */
        fits->blanks_to_nan =
            has_tile_blank ||
            (fits->is_compressed && api.ffgcno(fits->file, CASEINSEN, "ZBLANK", &(int){0}, &(int){0}) == 0);
    } else if (has_tile_blank || api.ffgkyjj(fits->file, "BLANK", &blank, NULL, &(int){0}) == 0) {
        char text[NUMBER_TEXT_SIZE];
        fits->blanks_to_nan = sample_is_float(*type);
        const char *end = fits->blanks_to_nan       ? stpcpy(text, "nan")
                          : scale == 1 && zero == 0 ? number_print_whole(text, blank)
                                                    : number_print_real(text, (double)blank * scale + zero);
        metadata_add(metadata, (Blob){.kind = BLOB_NO_DATA}, text, (size_t)(end - text));
    }
}

static bool describe_image(Reader *reader, FitsReader *fits, int bits, Error *error) {
    const int axes = fits->axes;
    const LONGLONG *sides = fits->sides;
    if (axes > MOST_AXES) {
        return FAIL(error, "the image has more than %d axes", MOST_AXES);
    }
    size_t planes = 1;
    for (int i = 2; i < axes; i++) {
        planes = size_product(planes, (size_t)sides[i]);
    }
    const int64_t height = axes > 1 ? sides[1] : 1;
    if (!image_check_size(sides[0], height, 1, error)) {
        return false;
    }
    LONGLONG header_at = 0, data_at = 0, end = 0;
    api.ffghadll(fits->file, &header_at, &data_at, &end, &fits->status);
    const size_t bytes = size_product(planes, (size_t)(sides[0] * height * abs(bits) / 8));
    fits->is_compressed = api.fits_is_compressed_image(fits->file, &fits->status);
    const uint64_t needed = fits->is_compressed ? (uint64_t)end : size_sum((size_t)data_at, bytes);
    if (planes > INT32_MAX || needed > reader->input.size) {
        return FAIL_TRUNCATED(error);
    }
    fits->lacks_padding = (uint64_t)end > reader->input.size && reader->input.descriptor >= 0;
    fits->planes = (int64_t)planes;
    fits->format = (ImageFormat){(int)sides[0], (int)height, .channels = 1};
    choose_type(fits, bits, &reader->info.metadata);
    return true;
}

static bool find_image(Reader *reader, FitsReader *fits, Error *error) {
    int count = 0;
    api.ffthdu(fits->file, &count, &fits->status);
    for (int number = 1; number <= count && fits->status == 0; number++) {
        int kind = 0, bits = 0;
        fits->axes = 0;
        if (api.ffmahd(fits->file, number, &kind, &fits->status) == 0 && kind == IMAGE_HDU) {
            api.ffgiprll(fits->file, MOST_AXES, &bits, &fits->axes, fits->sides, &fits->status);
        }
        bool has_pixels = fits->axes > 0;
        for (int i = 0; i < MIN(fits->axes, MOST_AXES); i++) {
            has_pixels &= fits->sides[i] > 0;
        }
        if (number == 1 || has_pixels) {
            take_header(fits, &reader->info.metadata);
        }
        const int others = count - 1 - (number > 1);
        if (has_pixels && others > 0) {
            note(reader->options.notes, "%s: only the first image is used; %d other extension%s left out",
                 reader->name, others, others == 1 ? " is" : "s are");
        }
        if (has_pixels) {
            return describe_image(reader, fits, bits, error) &&
                   (!fits->lacks_padding || reopen_padded(reader, fits, number, error));
        }
    }
    return FAIL(error, "the FITS file holds no image, or is truncated before it");
}

static bool show_plane(Reader *reader) {
    const FitsReader *fits = reader->state;
    reader->info.format = fits->format;
    reader->info.magnitude = fits->magnitude;
    return true;
}

static bool open_fits(Reader *reader, Error *error) {
    Input *input = &reader->input;
    if (!library_load(&library)) {
        return FAIL(error, "reading FITS needs CFITSIO: %s", library.failure.message);
    }
    if ((!input->seekable || input->origin > 0) && !input_load(input, reader->options.max_memory, error)) {
        return false;
    }
    FitsReader *fits = enter(reader);
    return leave(fits, open_file(fits, input, error) && find_image(reader, fits, error), error) &&
           show_plane(reader);
}

static void read_run(FitsReader *fits, int first, int count, void *to) {
    static const int types[] = {TBYTE, TUSHORT, TINT, TLONGLONG, TFLOAT, TDOUBLE};
    const ImageFormat *format = &fits->format;
    void *blank = !fits->blanks_to_nan          ? NULL
                  : format->type == IMGCONV_F32 ? (void *)&(float){NAN}
                                                : &(double){NAN};
    if (!fits->is_compressed) {
        api.ffgpv(fits->file, types[format->type], (fits->plane * format->height + first) * format->width + 1,
                  (int64_t)count * format->width, blank, to, &(int){0}, &fits->status);
        return;
    }
    /* The library finds a run of pixels in tiles only for up to three axes. */
    long low[MOST_AXES] = {1, first + 1}, high[MOST_AXES] = {format->width, first + count},
         steps[MOST_AXES] = {1, 1};
    int64_t plane = fits->plane;
    for (int i = 2; i < fits->axes; plane /= fits->sides[i++]) {
        low[i] = high[i] = (long)(plane % fits->sides[i]) + 1;
        steps[i] = 1;
    }
    api.ffgsv(fits->file, types[format->type], low, high, steps, blank, to, &(int){0}, &fits->status);
}

static bool read_rows(Reader *reader, const Rows *rows, Error *error) {
    FitsReader *fits = enter(reader);
    const int together = rows->stride == row_bytes(&fits->format) ? rows->count : 1;
    for (int y = 0; y < rows->count; y += together) {
        read_run(fits, rows->first + y, together, rows->data + (size_t)y * rows->stride);
    }
    return leave(fits, true, error);
}

static bool next_plane(Reader *reader, bool *found, Error *error) {
    (void)error;
    FitsReader *fits = reader->state;
    *found = ++fits->plane < fits->planes;
    return show_plane(reader);
}

static void close_fits(Reader *reader) {
    FitsReader *fits = reader->state;
    if (fits->file) {
        api.ffclos(enter(reader)->file, &(int){0});
        leave(fits, true, &(Error){0});
    }
}

const Decoder fits_decoder = {.state_size = sizeof(FitsReader),
                              .open = open_fits,
                              .read = read_rows,
                              .next = next_plane,
                              .close = close_fits};
#else
DEFINE_ABSENT_LIBRARY("cfitsio");

static bool refuse(Reader *reader, Error *error) {
    (void)reader;
    return FAIL(error, "reading FITS needs CFITSIO: install libcfitsio-dev and build again");
}

const Decoder fits_decoder = {.open = refuse};
#endif

void fits_describe(char *text, size_t size) {
    library_describe(&library, "written but not read", text, size);
}
