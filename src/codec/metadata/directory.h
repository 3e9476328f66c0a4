/* Reading the directories of a TIFF file or an EXIF block, which have one structure. */
#pragma once

#include "codec/io/input.h"

enum {
    TYPE_BYTE = 1,
    TYPE_ASCII,
    TYPE_SHORT,
    TYPE_LONG,
    TYPE_RATIONAL,
    TYPE_UNDEFINED = 7,
    TYPE_SIGNED_RATIONAL = 10,
    TYPE_FLOAT,
    TYPE_DOUBLE,
    TYPE_DIRECTORY,
    TYPE_LONG8 = 16,
    TYPE_DIRECTORY8 = 18
};

enum {
    TAG_SUBFILE_TYPE = 254,
    TAG_OLD_SUBFILE_TYPE,
    TAG_WIDTH,
    TAG_HEIGHT,
    TAG_BITS,
    TAG_COMPRESSION,
    TAG_PHOTOMETRIC = 262,
    TAG_DESCRIPTION = 270,
    TAG_STRIP_OFFSETS = 273,
    TAG_ORIENTATION,
    TAG_CHANNELS = 277,
    TAG_STRIP_ROWS,
    TAG_STRIP_SIZES,
    TAG_X_RESOLUTION = 282,
    TAG_Y_RESOLUTION,
    TAG_PLANAR,
    TAG_X_POSITION = 286,
    TAG_Y_POSITION,
    TAG_RESOLUTION_UNIT = 296,
    TAG_SOFTWARE = 305,
    TAG_PREDICTOR = 317,
    TAG_COLOUR_TABLE = 320,
    TAG_TILE_OFFSETS = 324,
    TAG_TILE_SIZES,
    TAG_SUBDIRECTORIES = 330,
    TAG_EXTRA_SAMPLES = 338,
    TAG_SAMPLE_FORMAT,
    TAG_THUMBNAIL = 513,
    TAG_THUMBNAIL_SIZE,
    TAG_XMP = 700,
    TAG_PIXEL_SCALE = 33550,
    TAG_IPTC = 33723,
    TAG_TIE_POINTS = 33922,
    TAG_MAP_MATRIX = 34264,
    TAG_PHOTOSHOP = 34377,
    TAG_EXIF = 34665,
    TAG_PROFILE = 34675,
    TAG_GEO_KEYS = 34735,
    TAG_GEO_TEXT = 34737,
    TAG_GPS = 34853,
    TAG_SUBJECT_AREA = 37396,
    TAG_MAKER_NOTE = 37500,
    TAG_LAYERS = 37724,
    TAG_EXIF_WIDTH = 40962,
    TAG_EXIF_HEIGHT,
    TAG_INTEROPERABILITY = 40965,
    TAG_SUBJECT_LOCATION = 41492,
    TAG_GDAL = 42112,
    TAG_NO_DATA,
    TAG_IMAGEJ_SIZES = 50838,
    TAG_IMAGEJ,
    TAG_RPC = 50844
};

typedef struct {
    Input *input; /* seekable */
    bool big_endian, is_big;
    uint64_t first_directory;
} TiffFile;

typedef struct {
    const TiffFile *file;
    int tag, type;
    uint64_t count, at; /* of its values */
    size_t size;
    bool is_sound;     /* its type is known and its values lie within the file */
    bool is_inherited; /* from the preview before its page */
    uint8_t small[8];  /* the values, if the entry holds them itself */
} Entry;

typedef struct {
    Entry *entries; /* free them */
    size_t count;
    uint64_t end, next; /* the link to the next directory lies at `end` */
    bool has_link;
} Directory;

size_t type_size(int type); /* 0 for an unknown type */

bool tiff_file_open(TiffFile *file, Input *input);

/* Fails if the file ends within the entries. They point to `file`, which must outlive them. */
bool directory_read(const TiffFile *file, uint64_t at, Directory *directory, Error *error);

const Entry *directory_find(const Directory *directory, int tag); /* NULL unless it is there and sound */

/* Gives all the values of a sound entry, in the machine's byte order. */
bool entry_fetch(const Entry *entry, void *to);

/* One value of an entry that may be NULL; 0 unless it has such a value. */
uint64_t entry_whole(const Entry *entry, uint64_t index);
double entry_rational(const Entry *entry);

static inline uint64_t directory_whole(const Directory *directory, int tag) {
    return entry_whole(directory_find(directory, tag), 0);
}

/* Whether `tag`, in the directory that the tag `parent` leads to, leads to one in turn. 0 is the main one. */
static inline bool tag_leads_on(int parent, int tag) {
    return parent == 0 ? tag == TAG_EXIF || tag == TAG_GPS
                       : parent == TAG_EXIF && tag == TAG_INTEROPERABILITY;
}

/* Whether a tag of a main directory says how the pixels are stored, or what range they had. */
bool tag_is_structural(int tag);
