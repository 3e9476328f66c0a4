#include "codec/tiff/pages.h"

#include <math.h>
#include <stdlib.h>

enum { IS_REDUCED = 1, IS_MASK = 4, OLD_REDUCED = 2, PHOTOMETRIC_MASK = 4, MOST_SUBDIRECTORIES = 64 };
enum { PHOTOMETRIC_SENSOR = 32803, PHOTOMETRIC_LINEAR_RAW = 34892 };

bool tiff_pages_open(TiffPages *pages, Input *input, Error *error) {
    *pages = (TiffPages){0};
    const bool opened = tiff_file_open(&pages->file, input) && pages->file.first_directory > 0;
    pages->next = pages->file.first_directory;
    return opened || FAIL_TRUNCATED(error);
}

/* libtiff would go on without a field that is cut off, and show other pixels. */
static bool visit(TiffPages *pages, uint64_t at, Error *error) {
    Directory *directory = &pages->directory;
    free(directory->entries);
    *directory = (Directory){0};
    if (!directory_read(&pages->file, pages->at = at, directory, error)) {
        return false;
    }
    bool is_whole = directory->has_link;
    for (size_t i = 0; i < directory->count; i++) {
        const Entry *entry = &directory->entries[i];
        is_whole &= entry->is_sound || !tag_is_structural(entry->tag) || type_size(entry->type) == 0;
    }
    return is_whole || FAIL_TRUNCATED(error);
}

static bool is_mask(const TiffPages *pages) {
    return (directory_whole(&pages->directory, TAG_SUBFILE_TYPE) & IS_MASK) ||
           directory_whole(&pages->directory, TAG_PHOTOMETRIC) == PHOTOMETRIC_MASK;
}

static double side_of(const TiffPages *pages, int tag) {
    return (double)directory_whole(&pages->directory, tag);
}

/* An overview is smaller than the picture before it, and has its shape but for rounding. */
static bool is_overview(const TiffPages *pages) {
    const double width = side_of(pages, TAG_WIDTH), height = side_of(pages, TAG_HEIGHT);
    return width * height < pages->width * pages->height &&
           fabs(width * pages->height - height * pages->width) <= pages->width + pages->height;
}

static bool is_picture(TiffPages *pages) {
    const Directory *directory = &pages->directory;
    const bool is_preview = (directory_whole(directory, TAG_SUBFILE_TYPE) & IS_REDUCED) ||
                            directory_whole(directory, TAG_OLD_SUBFILE_TYPE) == OLD_REDUCED;
    pages->passed_mask |= is_mask(pages) && !is_preview && pages->at != pages->mask_at;
    pages->passed_preview |= is_preview;
    pages->passed_image |= is_preview && pages->width > 0 && !is_overview(pages);
    return !is_mask(pages) && !is_preview;
}

/* Cameras and scanners put a preview into the main chain, and the picture below it. */
static bool find_below(TiffPages *pages, bool *found, Error *error) {
    const Entry *entry = directory_find(&pages->directory, TAG_SUBDIRECTORIES);
    const Entry below = entry ? *entry : (Entry){0};
    for (uint64_t i = 0; !*found && i < MIN(below.count, MOST_SUBDIRECTORIES); i++) {
        if (!visit(pages, entry_whole(&below, i), error)) {
            return false;
        }
        *found = is_picture(pages);
    }
    return true;
}

/* A circle comes back to a milestone, since those are set ever further apart. */
static bool follow_link(TiffPages *pages, Error *error) {
    if (pages->next == pages->milestone) {
        return FAIL(error, "the TIFF is damaged: its pages form a circle");
    }
    pages->milestone = pages->visited_count & (pages->visited_count + 1) ? pages->milestone : pages->next;
    pages->visited_count++;
    const bool visited = visit(pages, pages->next, error);
    pages->next = pages->directory.next;
    return visited;
}

/* A file that starts with a preview keeps the camera's data and the author's name there. */
static bool inherit_from_first(TiffPages *pages, Error *error) {
    Directory *own = &pages->directory, first;
    Entry *all = directory_read(&pages->file, pages->file.first_directory, &first, error)
                     ? allocate_briefly(own->count + first.count, sizeof *all, error)
                     : NULL;
    size_t count = own->count;
    for (size_t i = 0; all && i < first.count; i++) {
        const int tag = first.entries[i].tag;
        const bool is_resolution =
            tag == TAG_X_RESOLUTION || tag == TAG_Y_RESOLUTION || tag == TAG_RESOLUTION_UNIT;
        if (!tag_is_structural(tag) && !is_resolution && !directory_find(own, tag)) {
            all[count] = first.entries[i];
            all[count++].is_inherited = true;
        }
    }
    free(first.entries);
    if (all) {
        for (size_t i = 0; i < own->count; i++) {
            all[i] = own->entries[i];
        }
        free(own->entries);
        own->entries = all;
        own->count = count;
    }
    return all != NULL;
}

static void pass_pages_below(TiffPages *pages) {
    const Entry *entry = directory_find(&pages->directory, TAG_SUBDIRECTORIES);
    TiffPages below = *pages;
    below.directory = (Directory){0};
    for (uint64_t i = 0; entry && i < MIN(entry->count, MOST_SUBDIRECTORIES); i++) {
        const bool is_small = visit(&below, entry_whole(entry, i), NULL) && is_overview(&below);
        pages->passed_preview |= is_small;
        pages->passed_image |= !is_small;
    }
    free(below.directory.entries);
}

/* A page's mask has its size, and comes before the next picture. Damage there is reported when it
 * is reached. */
static uint64_t find_mask(const TiffPages *pages) {
    TiffPages ahead = *pages;
    ahead.directory = (Directory){0};
    uint64_t found = 0;
    while (!found && ahead.next != 0 && follow_link(&ahead, NULL) && !is_picture(&ahead)) {
        const bool fits =
            side_of(&ahead, TAG_WIDTH) == pages->width && side_of(&ahead, TAG_HEIGHT) == pages->height;
        found = is_mask(&ahead) && fits ? ahead.at : 0;
    }
    free(ahead.directory.entries);
    return found;
}

static bool shows_sensor(const Directory *directory) {
    const uint64_t model = directory_whole(directory, TAG_PHOTOMETRIC);
    return model == PHOTOMETRIC_SENSOR || model == PHOTOMETRIC_LINEAR_RAW;
}

/* Canon marks its header. Others put the sensor's samples into the first directory, or below a thumbnail
 * there. */
bool tiff_is_camera_raw(Input *input) {
    TiffPages pages;
    static const char canon[] = "II*\0\x10\0\0\0CR\2";
    char head[sizeof canon];
    if (input_fetch(input, 0, head, sizeof head, NULL) && memcmp(head, canon, sizeof head) == 0) {
        return true;
    }
    bool is_raw = tiff_pages_open(&pages, input, NULL) && visit(&pages, pages.next, NULL) &&
                  shows_sensor(&pages.directory);
    const Entry *entry = directory_find(&pages.directory, TAG_SUBDIRECTORIES);
    const Entry below = entry ? *entry : (Entry){0};
    for (uint64_t i = 0; !is_raw && i < MIN(below.count, MOST_SUBDIRECTORIES); i++) {
        is_raw = visit(&pages, entry_whole(&below, i), NULL) && shows_sensor(&pages.directory);
    }
    free(pages.directory.entries);
    return is_raw;
}

bool tiff_pages_go_to(TiffPages *pages, uint64_t at, Error *error) {
    pages->next = 0;
    return visit(pages, at, error);
}

bool tiff_pages_next(TiffPages *pages, bool *found, Error *error) {
    const bool is_first = pages->visited_count == 0;
    *found = pages->passed_preview = pages->passed_image = pages->passed_mask = false;
    while (!*found && pages->next != 0) {
        if (!follow_link(pages, error)) {
            return false;
        }
        *found = is_picture(pages);
        if (!*found && !find_below(pages, found, error)) {
            return false;
        }
    }
    if (*found) {
        pages->width = side_of(pages, TAG_WIDTH);
        pages->height = side_of(pages, TAG_HEIGHT);
        pass_pages_below(pages);
    }
    pages->mask_at = *found ? find_mask(pages) : 0;
    if (*found || !is_first) {
        return !is_first || pages->at == pages->file.first_directory || inherit_from_first(pages, error);
    }
    *found = true;
    pages->passed_mask = false;
    pages->passed_preview = pages->visited_count > 1;
    return visit(pages, pages->file.first_directory, error);
}
