/* Whole images to and from files, for the codec tests. */
#pragma once

#include "codec/codec.h"

typedef struct {
    ImageFormat format;
    int64_t magnitude;
    ReadAccess access;
    uint8_t *pixels; /* no padding; free them */
} Picture;

/* Makes an empty folder the current one, and removes it with its files at exit. */
void enter_scratch_folder(void);
int count_files(void);

/* These abort if they cannot do their job. */
void put_file(const char *path, const void *bytes, size_t size);
Buffer get_file(const char *path);
Picture random_picture(const ImageFormat *format, uint64_t *seed);

/* The first frame, after checking that every frame can be read. */
bool load_picture(const char *path, Picture *picture, Error *error);

/* Encodes bands of `granules` row multiples, last to first, from rows that have padding. */
bool save_picture(const char *path, const Picture *picture, int granules, int compression, Error *error);

bool same_picture(const Picture *a, const Picture *b);
