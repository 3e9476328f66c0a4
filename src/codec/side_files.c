#include "codec/side_files.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "codec/io/input.h"
#include "core/parse.h"
#include "core/path.h"

enum { MOST_SPELLINGS = 3 };

static const struct {
    const char *ending, *label;
} kinds[] = {[SIDE_WORLD] = {NULL, "world file"},
             [SIDE_PROJECTION] = {".prj", ".prj file"},
             [SIDE_AUX_XML] = {".aux.xml", ".aux.xml file"},
             [SIDE_RPB] = {".RPB", ".RPB file"},
             [SIDE_RPC_TEXT] = {"_RPC.TXT", "_RPC.TXT file"}};

/* `path` with its last `dropped` letters replaced by `ending`; "" if that is too long to be a file's name. */
static void replace_ending(char name[PATH_MAX], const char *path, size_t dropped, const char *ending) {
    if (snprintf(name, PATH_MAX, "%.*s%s", (int)(strlen(path) - dropped), path, ending) >= PATH_MAX) {
        *name = '\0';
    }
}

/* Spelling 0 is the usual one. The world file of a.tif is a.tfw, a.tifw or a.wld. */
static bool name_side_file(char name[PATH_MAX], const char *image, SideFile kind, int spelling) {
    const char *extension = path_extension(image);
    const size_t length = strlen(extension), with_dot = length + (length > 0);
    if (kind != SIDE_WORLD) {
        replace_ending(name, image, kind == SIDE_AUX_XML ? 0 : with_dot, kinds[kind].ending);
        return spelling == 0;
    }
    if (length == 0 || spelling == 2) {
        replace_ending(name, image, with_dot, ".wld");
    } else if (spelling == 0) {
        replace_ending(name, image, length, (char[]){extension[0], extension[length - 1], 'w', 0});
    } else {
        replace_ending(name, image, 0, "w");
    }
    return spelling < MOST_SPELLINGS;
}

/* The extension may be in either case. */
static bool find_in_either_case(char name[PATH_MAX]) {
    char *extension = strrchr(name, '.');
    for (int capitals = 0; extension && capitals < 2; capitals++) {
        for (char *c = extension + 1; *c; c++) {
            *c = (char)(capitals ? toupper_l : tolower_l)((unsigned char)*c, plain_locale());
        }
        struct stat status;
        if (stat(name, &status) == 0 && S_ISREG(status.st_mode)) {
            return true;
        }
    }
    return false;
}

static bool find_side_file(char name[PATH_MAX], const char *image, SideFile kind) {
    for (int spelling = 0; name_side_file(name, image, kind, spelling); spelling++) {
        if (find_in_either_case(name)) {
            return true;
        }
    }
    return false;
}

bool side_files_read(Metadata *metadata, Error *error) {
    char name[PATH_MAX];
    bool ok = true;
    for (SideFile kind = SIDE_WORLD; ok && kind <= SIDE_RPC_TEXT; kind++) {
        if (!find_side_file(name, metadata->file, kind)) {
            continue;
        }
        /* Leaving one out could lose a place, or let missing samples count. */
        Input input;
        ok = input_open(&input, name, error) && input_load(&input, metadata->limit, error) &&
             (metadata_add(metadata, (Blob){BLOB_SIDE_FILE, kind, .label = kinds[kind].label},
                           input.window.data, input.window.size) ||
              FAIL(error, "it is over the limit for metadata"));
        input_close(&input);
    }
    return ok || FAIL_IN(error, name);
}

bool side_files_find_mask(const char *image, char **mask, Error *error) {
    char name[PATH_MAX];
    replace_ending(name, image, 0, ".msk");
    *mask = NULL;
    return !find_in_either_case(name) || (*mask = copy_text(name, error));
}

static bool may_be_side_file(const char *name) {
    static const char *const endings[] = {"w", ".wld", ".prj", ".xml", ".rpb", "_rpc.txt", ".msk", ".ovr"};
    const size_t length = strlen(name);
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        found |= strcasecmp(name + length - MIN(strlen(endings[i]), length), endings[i]) == 0;
    }
    return found;
}

bool side_files_may_lie_in(const char *folder, size_t *budget) {
    DIR *listing = opendir(folder);
    if (!listing) {
        return true;
    }
    const struct dirent *entry;
    while (errno = 0, (entry = readdir(listing)) && *budget > 0 && !may_be_side_file(entry->d_name)) {
        --*budget;
    }
    const bool may = entry || errno != 0;
    closedir(listing);
    return may;
}

static bool holds_other_bytes(const char *name, const Buffer *bytes) {
    Input input;
    const uint8_t *own;
    const bool differs = input_open(&input, name, NULL) &&
                         (input.size != bytes->size || input_peek(&input, bytes->size, &own) < bytes->size ||
                          memcmp(own, bytes->data, bytes->size) != 0);
    input_close(&input);
    return differs;
}

/* A result with its input's stem may share a side file with it, which must then stay as it is. */
static bool write_side_file(SideFiles *files, const Blob *blob, const char *input, const char *output,
                            Error *error) {
    char name[PATH_MAX], original[PATH_MAX];
    const bool in_place = paths_are_one_file(input, output);
    if (!in_place || !find_side_file(name, output, blob->tag)) {
        name_side_file(name, output, blob->tag, 0);
    }
    files->has_kind[blob->tag] = true;
    const bool is_shared = find_side_file(original, input, blob->tag) && paths_are_one_file(original, name);
    if (is_shared && !blob->is_edited) {
        return true;
    }
    if (is_shared && !in_place) {
        return FAIL(error, "its origin differs from the input's, but both would have %s; choose another name",
                    name);
    }
    if (blob->tag == SIDE_PROJECTION && access(output, F_OK) != 0 && holds_other_bytes(name, &blob->bytes)) {
        return FAIL(error, "%s is there already, for another file; choose another name", name);
    }
    Output *file = &files->outputs[files->count++];
    return (output_open(file, name, error) &&
            output_write(file, blob->bytes.data, blob->bytes.size, error)) ||
           FAIL_IN(error, name);
}

bool side_files_write(SideFiles *files, const Metadata *metadata, const char *output, Error *error) {
    bool ok = true;
    EACH_BLOB_OF (BLOB_SIDE_FILE, blob, metadata) {
        ok = ok && write_side_file(files, blob, metadata->file, output, error);
    }
    return ok;
}

static bool remove_stale(char name[PATH_MAX], Error *error) {
    return !find_in_either_case(name) || unlink(name) == 0 ||
           FAIL(error, "cannot remove %s, which describes the old image: %s", name, strerror(errno));
}

bool side_files_commit(SideFiles *files, const char *output, bool replaced, Error *error) {
    static const char *const stale[] = {".aux.xml", ".ovr", ".msk", ".msk.ovr"};
    char name[PATH_MAX];
    bool ok = true;
    for (int i = 0; ok && i < files->count; i++) {
        ok = output_commit(&files->outputs[i], error);
    }
    for (size_t i = files->has_kind[SIDE_AUX_XML]; ok && i < COUNT_OF(stale); i++) {
        replace_ending(name, output, 0, stale[i]);
        ok = remove_stale(name, error);
    }
    /* A .wld, like a .prj, may belong to another image of the same stem. */
    const bool has_stale_world = replaced && !files->has_kind[SIDE_WORLD] && *path_extension(output);
    return ok &&
           (!has_stale_world || (name_side_file(name, output, SIDE_WORLD, 0) && remove_stale(name, error)));
}

void side_files_close(SideFiles *files) {
    while (files->count > 0) {
        output_close(&files->outputs[--files->count]);
    }
}
