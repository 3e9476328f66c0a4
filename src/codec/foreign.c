#include "codec/foreign.h"

#include <stdio.h>

#include "codec/deflate/gzip.h"
#include "codec/format.h"
#include "core/path.h"
#include "imgconv_tool.h"

enum { HEAD_SIZE = 348, MOST_SIGNATURES = 9, LONGEST_WORD = 200 };

typedef struct {
    const char *name;
    const char *extensions; /* those that a folder's pictures have, each between spaces */
    const char *command;    /* %1$s stands for the file; NULL if there is no one command */
    struct {
        size_t at, size;
        const char *bytes;
    } signatures[MOST_SIGNATURES];
    Recogniser *wrapper; /* the format that some of its files begin like, or NULL */
} Foreign;

#define AT(at, bytes)                                                                                        \
    { at, sizeof(bytes) - 1, bytes }

/* The first row that fits is taken. foreign_refuse_raw takes the first of all. */
static const Foreign formats[] = {
    {"camera raw",
     " 3fr arw cr2 cr3 crw dcr dng erf iiq kdc mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw x3f ",
     "darktable-cli %1$s %1$s.tif",
     {AT(4, "ftypcrx "), AT(6, "HEAPCCDR"), AT(0, "FUJIFILMCCD"), AT(0, "IIRO\b"), AT(0, "IIRS\b"),
      AT(0, "MMOR\0"), AT(0, "IIU\0"), AT(0, "\0MRM"), AT(0, "FOVb")},
     tiff_recognises},
    {"AVIF", " avif ", "avifdec %1$s %1$s.png", .signatures = {AT(4, "ftypavi")}},
    {"HEIC", " heic heif hif ", "heif-convert %1$s %1$s.png",
     .signatures = {AT(4, "ftyphe"), AT(4, "ftypmif1"), AT(4, "ftypmsf1")}},
    {"JPEG XL", " jxl ", "djxl %1$s %1$s.png", .signatures = {AT(4, "JXL "), AT(0, "\xff\n")}},
    {"JPEG 2000", " jp2 j2k jpf jpx ", "opj_decompress -i %1$s -o %1$s.tif",
     .signatures = {AT(4, "jP  "), AT(0, "\xffO\xffQ")}},
    {"OpenEXR", " exr ", "oiiotool %1$s -o %1$s.tif", .signatures = {AT(0, "v/1\1")}},
    {"Photoshop", " psd psb ", "oiiotool %1$s -o %1$s.tif", .signatures = {AT(0, "8BPS")}},
    {"DICOM", " dcm ", "dcm2pnm +on2 %1$s %1$s.png", .signatures = {AT(128, "DICM")}},
    {"NIfTI",
     " nii nii.gz ",
     "python3 -c 'import sys, nibabel, numpy; numpy.save(sys.argv[1], "
     "nibabel.load(sys.argv[1]).get_fdata().T)' %1$s",
     {AT(344, "n+1\0"), AT(4, "n+2\0")},
     gzip_recognises},
    {"PDF", "", "pdftoppm -png %1$s %1$s", .signatures = {AT(0, "%PDF")}},
    {"SVG and other XML", "", "rsvg-convert %1$s -o %1$s.png", .signatures = {AT(0, "<svg"), AT(0, "<?xml")}},
    {"HDF5 and netCDF", "", "gdal_translate -sds %1$s %1$s.tif",
     .signatures = {AT(0, "\x89HDF"), AT(0, "CDF\1"), AT(0, "CDF\2"), AT(0, "CDF\5")}},
    {"y4m video", "", "ffmpeg -i %1$s -f image2pipe -c:v ppm %1$s.ppm", .signatures = {AT(0, "YUV4MPEG2")}},
    {"video", "", "ffmpeg -i %1$s frame%%05d.png",
     .signatures = {AT(4, "ftyp"), AT(8, "AVI LIST"), AT(0, "\x1a\x45\xdf\xa3")}},
    {"binary MATLAB", "", NULL, .signatures = {AT(0, "MATLAB 5.0 MAT"), AT(0, "MATLAB 7.3 MAT")}},
    {"ZIP, .npz and .xlsx", "", NULL, .signatures = {AT(0, "PK\3\4")}},
};

/* Writes `path` as one word of the shell, which no program takes for an option or an address. A name that is
 * too long, or that a terminal would not show as it is, becomes FILE. */
static void quote_path(const char *path, char *word, size_t size) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./-";
    const char *quote = path[strspn(path, plain)] ? "'" : "";
    const bool is_doubtful = *path == '-' || (*path != '/' && strchr(path, ':'));
    bool is_shown = *path && strcmp(path, path_of_input("-")) != 0;
    snprintf(word, size, "%s%s", quote, is_doubtful ? "./" : "");
    for (const char *c = path; *c; c++) {
        append_text(word, size, *c == '\'' ? "'\\%c'" : "%c", *c);
        is_shown = is_shown && (unsigned char)*c >= ' ' && *c != 0x7f;
    }
    append_text(word, size, "%s", quote);
    if (!is_shown || strlen(word) + 1 == size) {
        snprintf(word, size, "FILE");
    }
}

static bool refuse(const Foreign *format, const char *path, Error *error) {
    char word[LONGEST_WORD], command[3 * LONGEST_WORD];
    if (!format->command) {
        return FAIL(error, "%s files are not supported; save the data as .npy, TIFF or text", format->name);
    }
    quote_path(path, word, sizeof word);
    snprintf(command, sizeof command, format->command, word);
    return FAIL(error, "%s files are not supported; convert it with: %s", format->name, command);
}

bool foreign_refuse_raw(const char *path, Error *error) {
    return refuse(formats, path, error);
}

static const Foreign *find_by_extension(const char *path) {
    char word[16];
    snprintf(word, sizeof word, " %s ", path_extension(path));
    for (const Foreign *format = formats; format < formats + COUNT_OF(formats); format++) {
        if (strcasestr(format->extensions, word)) {
            return format;
        }
    }
    return NULL;
}

bool foreign_check_wrapped(const uint8_t *head, size_t size, const char *path, Error *error) {
    const Foreign *format = find_by_extension(path);
    return !format || !format->wrapper || !format->wrapper(head, size) || refuse(format, path, error);
}

bool foreign_check_content(Input *input, const char *path, Error *error) {
    const uint8_t *head;
    const size_t size = input_peek(input, HEAD_SIZE, &head);
    for (const Foreign *format = formats; format < formats + COUNT_OF(formats); format++) {
        for (int i = 0; i < MOST_SIGNATURES && format->signatures[i].bytes; i++) {
            const size_t at = format->signatures[i].at, length = format->signatures[i].size;
            if (size >= at + length && memcmp(head + at, format->signatures[i].bytes, length) == 0) {
                return refuse(format, path, error);
            }
        }
    }
    return size > 0 || FAIL(error, "the file is empty");
}

bool tool_check_picture_name(const char *path, imgconv_error *error) {
    const Foreign *format = find_by_extension(path);
    return !format || refuse(format, path, error);
}
