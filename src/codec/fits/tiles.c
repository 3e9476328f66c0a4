#include "codec/fits/tiles.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codec/io/library.h"

static int64_t tile_side(const FitsUnit *unit, int axis) {
    const double side = (double)unit->sides[axis];
    return (int64_t)MIN(MAX(unit_real(unit, "ZTILE", axis + 1, axis == 0 ? side : 1), 1), side);
}

/* Every read costs the library the time of all the tiles that it touches. So rows are read in groups that
 * fill whole tiles: one tile's extent along `axis`, and all of the image along the axes before that. */
typedef struct {
    int axis; /* 0 if rows are read as they are asked for */
    size_t bytes, library_bytes;
} Group;

/* Takes the largest group that helps and leaves half of the memory. The library itself keeps a row of tiles,
 * each with a flag for every sample, and expands a tile through three copies. */
static Group choose_group(const FitsUnit *unit, size_t max_memory) {
    const int axes = MIN(unit->axes, FITS_MOST_AXES);
    const size_t size = MAX(sample_size(unit->type), 4);
    Group group = {.library_bytes =
                       (size + 1) * (size_t)CEIL_DIV(unit->sides[0], tile_side(unit, 0)) + 3 * size};
    for (int i = 0; i < axes; i++) {
        group.library_bytes = size_product(group.library_bytes, (size_t)tile_side(unit, i));
    }
    size_t layer = sample_size(unit->type);
    for (int i = 1; i < axes; i++) {
        layer = size_product(layer, (size_t)unit->sides[i - 1]);
        const size_t bytes = size_product(layer, (size_t)tile_side(unit, i));
        if (bytes > layer && size_sum(bytes, group.library_bytes) <= max_memory / 2) {
            group = (Group){i, bytes, group.library_bytes};
        }
    }
    return group;
}

size_t tiles_memory(const FitsUnit *unit, size_t max_memory) {
    const Group group = choose_group(unit, max_memory);
    return size_sum(group.bytes, group.library_bytes);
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
    Group group;
    uint8_t *held;      /* the samples of the last group that was read */
    int64_t first, end; /* its rows, counted through all planes */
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
    tiles->group = choose_group(unit, reader->options.max_memory);
    if (tiles->group.axis && !(tiles->held = allocate(tiles->group.bytes, 1, error))) {
        tiles_close(tiles);
        return NULL;
    }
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

/* Reads `length` steps along an axis, from row `first` on, with all of the axes before that one. It stops
 * at the end of the axis, and sets the `first` and `end` of the tiles. */
static bool read_box(Tiles *tiles, int64_t first, int axis, int64_t length, void *to, Error *error) {
    static const int types[IMGCONV_BF16 + 1] = {
        [IMGCONV_U8] = TBYTE,      [IMGCONV_I16] = TSHORT, [IMGCONV_I32] = TINT,
        [IMGCONV_I64] = TLONGLONG, [IMGCONV_F32] = TFLOAT, [IMGCONV_F64] = TDOUBLE};
    const FitsUnit *unit = tiles->unit;
    const int type = types[unit->type];
    void *blank = !tiles->blanks_to_nan ? NULL : type == TFLOAT ? (void *)&(float){NAN} : &(double){NAN};
    long low[FITS_MOST_AXES], high[FITS_MOST_AXES], strides[FITS_MOST_AXES];
    int64_t position = first * unit->sides[0], samples = 1;
    for (int i = 0; i < unit->axes; position /= unit->sides[i++]) {
        low[i] = (long)(position % unit->sides[i]) + 1;
        high[i] = (long)(i < axis   ? unit->sides[i]
                         : i > axis ? low[i]
                                    : MIN(low[i] - 1 + length, unit->sides[i]));
        strides[i] = 1;
        samples *= high[i] - low[i] + 1;
    }
    tiles->first = first;
    tiles->end = first + samples / unit->sides[0];
    enter();
    api.ffgsv(tiles->file, type, low, high, strides, blank, to, &(int){0}, &tiles->status);
    return leave(tiles, error);
}

bool tiles_read(Tiles *tiles, int64_t first, int count, uint8_t *to, Error *error) {
    const int axis = tiles->group.axis;
    const size_t row = (size_t)tiles->unit->sides[0] * sample_size(tiles->unit->type);
    for (int64_t y = first; axis && y < first + count; y++, to += row) {
        if (y == tiles->end && !read_box(tiles, y, axis, tile_side(tiles->unit, axis), tiles->held, error)) {
            return false;
        }
        memcpy(to, tiles->held + (size_t)(y - tiles->first) * row, row);
    }
    return axis || read_box(tiles, first, 1, count, to, error);
}

void tiles_close(Tiles *tiles) {
    if (tiles && tiles->file) {
        enter();
        api.ffclos(tiles->file, &(int){0});
        leave(tiles, NULL);
    }
    free(tiles ? tiles->held : NULL);
    free(tiles);
}
#else
DEFINE_ABSENT_LIBRARY("cfitsio");

Tiles *tiles_open(Reader *reader, const FitsUnit *unit, Error *error) {
    (void)reader, (void)unit;
    error_set(error, IMGCONV_FAILED, "compressed FITS needs CFITSIO: install libcfitsio-dev and build again");
    return NULL;
}

bool tiles_read(Tiles *tiles, int64_t first, int count, uint8_t *to, Error *error) {
    (void)tiles, (void)first, (void)count, (void)to;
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
