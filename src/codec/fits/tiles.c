#include "codec/fits/tiles.h"

#include <stdio.h>
#include <stdlib.h>

#include "codec/io/library.h"

/* The library keeps a row of tiles, each with a flag for every sample, and expands a tile through
 * three copies. */
size_t tiles_memory(const FitsUnit *unit) {
    double samples = 1, width = 1;
    for (int i = 0; i < MIN(unit->axes, FITS_MOST_AXES); i++) {
        const double side = (double)unit->sides[i];
        const double stated = unit_real(unit, "ZTILE", i + 1, i == 0 ? side : 1);
        samples *= MIN(MAX(stated, 1), side);
        width = i == 0 ? samples : width;
    }
    const double size = (double)MAX(sample_size(unit->type), 4),
                 across = ceil((double)unit->sides[0] / width);
    return (size_t)MIN(samples * ((size + 1) * across + 3 * size), 0x1p62);
}

#ifdef HAVE_cfitsio
#include <fitsio.h>
#include <pthread.h>

#define FILE_FUNCTIONS(X) X(fits_is_reentrant) X(ffdkopn) X(ffomem) X(ffclos) X(ffgerr) X(ffcmsg)
#define FUNCTIONS(X) FILE_FUNCTIONS(X) X(ffmahd) X(ffgcno) X(ffpscl) X(ffgsv)
/* Either version of CFITSIO will do: these functions are the same, and nothing here looks into a fitsfile. */
DEFINE_LIBRARY("cfitsio", "libcfitsio.so." AS_TEXT(CFITSIO_SONAME) " libcfitsio.so.10 libcfitsio.so.9",
               FUNCTIONS, NULL);

struct Tiles {
    const FitsUnit *unit;
    fitsfile *file;
    void *memory; /* the library keeps the addresses of these two */
    size_t memory_size;
    int status; /* after a failure, the library does nothing more */
    bool blanks_to_nan;
};

/* The library is safe in threads only if it was built to be. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void enter(void) {
    if (!api.fits_is_reentrant()) {
        pthread_mutex_lock(&lock);
    }
}

static bool leave(const Tiles *tiles, Error *error) {
    char text[FLEN_STATUS];
    api.ffgerr(tiles->status, text);
    api.ffcmsg();
    if (!api.fits_is_reentrant()) {
        pthread_mutex_unlock(&lock);
    }
    if (tiles->status == END_OF_FILE || tiles->status == READ_ERROR) {
        return FAIL_TRUNCATED(error);
    }
    return tiles->status == 0 || FAIL(error, "cannot expand the FITS image: %s", text);
}

/* The library never gets the file's name, in which it would see filters, sections and addresses. */
static void open_file(Tiles *tiles, const Input *input) {
    char path[32];
    if (input->descriptor >= 0) {
        snprintf(path, sizeof path, "/dev/fd/%d", input->descriptor);
        api.ffdkopn(&tiles->file, path, READONLY, &tiles->status);
        return;
    }
    tiles->memory = input->window.data;
    tiles->memory_size = input->window.size;
    snprintf(path, sizeof path, "at%p", tiles->memory);
    api.ffomem(&tiles->file, path, READONLY, &tiles->memory, &tiles->memory_size, 0, NULL, &tiles->status);
}

Tiles *tiles_open(Reader *reader, const FitsUnit *unit, Error *error) {
    const bool is_ready = (library_load(&library) ||
                           FAIL(error, "compressed FITS needs CFITSIO: %s", library.failure.message)) &&
                          (unit->end <= reader->input.size || FAIL_TRUNCATED(error));
    Tiles *tiles = is_ready ? allocate_zeroed(1, sizeof *tiles, error) : NULL;
    if (!tiles) {
        return NULL;
    }
    tiles->unit = unit;
    enter();
    open_file(tiles, &reader->input);
    if (tiles->status == 0 && api.ffmahd(tiles->file, unit->number + 1, NULL, &tiles->status) == 0) {
        api.ffpscl(tiles->file, 1, 0, &tiles->status);
        /* Tiles may hold floats as integers, with one for NaN. Asking for that in others would
         * lose infinities. */
        tiles->blanks_to_nan = sample_is_float(unit->type) &&
                               (unit_card(unit, "ZBLANK", 0) ||
                                api.ffgcno(tiles->file, CASEINSEN, "ZBLANK", &(int){0}, &(int){0}) == 0);
    }
    if (!leave(tiles, error)) {
        tiles_close(tiles);
        return NULL;
    }
    return tiles;
}

bool tiles_read(Tiles *tiles, int64_t plane, int first, int count, void *to, Error *error) {
    static const int types[] = {[IMGCONV_U8] = TBYTE,      [IMGCONV_I16] = TSHORT, [IMGCONV_I32] = TINT,
                                [IMGCONV_I64] = TLONGLONG, [IMGCONV_F32] = TFLOAT, [IMGCONV_F64] = TDOUBLE};
    const FitsUnit *unit = tiles->unit;
    const int type = types[unit->type];
    void *blank = !tiles->blanks_to_nan ? NULL : type == TFLOAT ? (void *)&(float){NAN} : &(double){NAN};
    long low[FITS_MOST_AXES] = {1, first + 1}, high[FITS_MOST_AXES] = {(long)unit->sides[0], first + count},
         strides[FITS_MOST_AXES] = {1, 1};
    for (int i = 2; i < unit->axes; plane /= unit->sides[i++]) {
        low[i] = high[i] = (long)(plane % unit->sides[i]) + 1;
        strides[i] = 1;
    }
    enter();
    api.ffgsv(tiles->file, type, low, high, strides, blank, to, &(int){0}, &tiles->status);
    return leave(tiles, error);
}

void tiles_close(Tiles *tiles) {
    if (tiles && tiles->file) {
        enter();
        api.ffclos(tiles->file, &(int){0});
        leave(tiles, NULL);
    }
    free(tiles);
}
#else
DEFINE_ABSENT_LIBRARY("cfitsio");

Tiles *tiles_open(Reader *reader, const FitsUnit *unit, Error *error) {
    (void)reader, (void)unit;
    error_set(error, IMGCONV_FAILED, "compressed FITS needs CFITSIO: install libcfitsio-dev and build again");
    return NULL;
}

bool tiles_read(Tiles *tiles, int64_t plane, int first, int count, void *to, Error *error) {
    (void)tiles, (void)plane, (void)first, (void)count, (void)to;
    return FAIL(error, "this build has no CFITSIO");
}

void tiles_close(Tiles *tiles) {
    (void)tiles;
}
#endif

void fits_describe(char *text, size_t size) {
    snprintf(text, size, "built in%s",
             library_load(&library) ? ", with cfitsio for compressed tiles"
                                    : "; compressed tiles need CFITSIO");
}
