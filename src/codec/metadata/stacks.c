#include "codec/metadata/stacks.h"

#include <stdio.h>
#include <stdlib.h>

#include "codec/io/bytes.h"
#include "codec/metadata/directory.h"
#include "codec/metadata/xml.h"
#include "codec/text/number.h"

#define SHAPE_KEY "\"shape\": ["
#define AXES_KEY "\"axes\": \""
#define TRUNCATED_KEY "\"truncated\": true"

enum { MOST_AXES = 32, VALUE_SIZE = 64 };

typedef enum { STACK_NONE, STACK_OME, STACK_IMAGEJ, STACK_TIFFFILE } StackKind;

static StackKind stack_kind(const char *description) {
    const size_t size = strlen(description);
    return BEGINS_WITH(description, size, "ImageJ=")                                   ? STACK_IMAGEJ
           : *description == '{' && strstr(description, SHAPE_KEY)                     ? STACK_TIFFFILE
           : strstr(description, "OME>") && strstr(description, "openmicroscopy.org/") ? STACK_OME
                                                                                       : STACK_NONE;
}

const char *stack_label(const char *description) {
    static const char *const labels[] = {NULL, "OME description", "ImageJ description",
                                         "tifffile description"};
    const StackKind kind = stack_kind(description);
    const bool is_only_a_shape =
        kind == STACK_TIFFFILE && strchr(description, ':') == strrchr(description, ':');
    return is_only_a_shape ? "" : labels[kind];
}

bool stack_is_of_microscope(const char *description) {
    const StackKind kind = stack_kind(description);
    return kind == STACK_OME || kind == STACK_IMAGEJ;
}

/* ---- OME ---- */

/* A reader would follow the file's own old name back to the unfiltered pixels. */
static void unlink_own_name(Blob *ome, const Metadata *metadata) {
    XmlItem item = {0};
    char own[VALUE_SIZE] = "";
    if (xml_next(ome, "UUID", &item) && blob_text(ome)[item.start] != '<') {
        snprintf(own, sizeof own, "%.*s", (int)MIN(item.value_end - item.value, VALUE_SIZE),
                 blob_text(ome) + item.value);
    }
    bool has_others = false;
    for (item = (XmlItem){0}; *own && xml_next(ome, "<UUID", &item);) {
        has_others |= strncmp(blob_text(ome) + item.value, own, strlen(own)) != 0;
    }
    if (has_others || strstr(blob_text(ome), "BinaryOnly")) {
        note(metadata->notes, "an OME set of several files is held together by their names, so filter all of "
                              "them into one folder");
    } else if (*own) {
        xml_remove(ome, "<UUID", "");
    }
}

/* Returns NULL for a type that OME does not have. */
static const char *ome_type_name(SampleType type) {
    switch (type) {
    case IMGCONV_U8: return "uint8";
    case IMGCONV_U16: return "uint16";
    case IMGCONV_I16: return "int16";
    case IMGCONV_I32: return "int32";
    case IMGCONV_F32: return "float";
    case IMGCONV_F64: return "double";
    default: return NULL;
    }
}

/* The whole number of the first attribute of this name in an element, or `otherwise`. */
static int64_t attribute_of(const Blob *xml, XmlItem element, const char *name, int64_t otherwise) {
    XmlItem item = {.end = element.start};
    return xml_next(xml, name, &item) && item.start < element.end
               ? strtoll(blob_text(xml) + item.value, NULL, 10)
               : otherwise;
}

/* Samples that share a page count as channels, but make no axis of pages. */
static Stack axes_of_pixels(const Blob *ome, XmlItem pixels, const ImageFormat *page) {
    Stack stack = {.is_stated = true};
    XmlItem order = {.end = pixels.start};
    const char *letters =
        xml_next(ome, "DimensionOrder", &order) && order.value_end - order.value == strlen("XYZCT")
            ? blob_text(ome) + order.value
            : "XYZCT";
    for (int i = 4; i >= 2; i--) {
        const int64_t side = attribute_of(ome, pixels, (char[]){'S', 'i', 'z', 'e', letters[i], '\0'}, 1) /
                             (letters[i] == 'C' ? page->channels : 1);
        if (side > 1) {
            stack_add_axis(&stack, letters[i], MIN(side, INT32_MAX));
        }
    }
    return stack;
}

/* A TiffData element says which page holds a plane. Only the order that the axes imply is followed. */
static void read_ome_axes(const Blob *ome, const ImageFormat *page, Stack *stack) {
    for (XmlItem pixels = {0}; xml_next(ome, "<Pixels", &pixels);) {
        const Stack own = axes_of_pixels(ome, pixels, page);
        if (!stack->is_stated) {
            *stack = own;
        } else if (memcmp(own.sides, stack->sides, sizeof own.sides) != 0 ||
                   strcmp(own.names, stack->names) != 0) {
            stack->doubt =
                "its series differ in the order or length of their axes; save each as a file of its own";
        }
    }
    for (XmlItem data = {0}; xml_next(ome, "<TiffData", &data);) {
        size_t index = 0, pages = 1;
        for (int i = 0; i < stack->count; i++) {
            index =
                index * (size_t)stack->sides[i] +
                (size_t)attribute_of(ome, data, (char[]){'F', 'i', 'r', 's', 't', stack->names[i], '\0'}, 0);
            pages = size_product(pages, (size_t)stack->sides[i]);
        }
        if ((size_t)attribute_of(ome, data, "IFD", 0) % pages != index) {
            stack->doubt = "its planes lie in another order than their axes, or in other files";
        }
    }
}

static void fit_ome(Blob *ome, Metadata *metadata, const Change *change) {
    if (change->dropped) {
        obstruct(metadata, ome, change, "its OME description lists the planes that --border valid takes off");
    }
    const ImageFormat *before = &change->before, *after = &change->after;
    if (!ome_type_name(after->type) || before->channels != after->channels || metadata->has_new_channels) {
        blob_mark_unfit(ome);
        return;
    }
    /* The images of one file can differ in size. */
    if (change->is_cropped) {
        xml_set_whole(ome, "SizeX", after->width);
        xml_set_whole(ome, "SizeY", after->height);
    } else {
        xml_add_to_whole(ome, "SizeX", after->width - before->width);
        xml_add_to_whole(ome, "SizeY", after->height - before->height);
    }
    /* Other elements have a Type too, but never one with such a value. */
    XmlItem item = {0};
    item.end = xml_next(ome, "<Pixels", &item) ? item.start : ome->bytes.size;
    if (xml_next(ome, "Type", &item)) {
        char old[VALUE_SIZE];
        snprintf(old, sizeof old, "%.*s", (int)MIN(item.end - item.start - 1, VALUE_SIZE),
                 blob_text(ome) + item.start + 1);
        xml_set(ome, "Type", old, ome_type_name(after->type));
    }
    xml_remove(ome, "SignificantBits", "");
    xml_remove(ome, "<HashSHA1", "");
    xml_set(ome, "BigEndian", "", HOST_IS_BIG_ENDIAN ? "true" : "false");
    unlink_own_name(ome, metadata);
}

/* ---- ImageJ ---- */

/* Finds the value of a line "\nkey=". */
static bool find_line(const Blob *description, const char *key, size_t *value, size_t *end) {
    const char *text = blob_text(description), *line = strstr(text, key);
    *value = line ? (size_t)(line - text) + strlen(key) : 0;
    *end = *value + strcspn(text + *value, "\n");
    return line != NULL;
}

static void remove_line(Blob *description, const char *key) {
    size_t value, end;
    if (find_line(description, key, &value, &end)) {
        blob_replace(description, value - strlen(key), end, "", 0);
    }
}

static void remove_calibration(Blob *description, Metadata *metadata) {
    static const char *const keys[] = {"\ncf=", "\nc0=", "\nc1=", "\nc2=", "\nc3=", "\nc4=", "\nvunit="};
    const size_t before = description->bytes.size;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        remove_line(description, keys[i]);
    }
    if (description->bytes.size < before) {
        metadata_add_unfit(metadata, "ImageJ's calibration of values");
    }
}

static void scale_line(Blob *description, const char *key, double factor, double addend) {
    size_t value, end;
    Number old;
    char text[NUMBER_TEXT_SIZE];
    if ((factor != 1 || addend != 0) && find_line(description, key, &value, &end) &&
        number_parse(blob_text(description) + value, '.', &old)) {
        blob_replace(description, value, end, text,
                     (size_t)(number_print_real(text, old.real * factor + addend) - text));
    }
}

/* Pages that are not said to be anything else are slices. */
static void read_imagej_axes(const Blob *description, const ImageFormat *page, Stack *stack) {
    static const char *const keys[] = {"\nframes=", "\nslices=", "\nchannels=", "\nimages="};
    stack->is_stated = true;
    for (int i = 0; i < 4; i++) {
        size_t value, end;
        const int64_t side = find_line(description, keys[i], &value, &end)
                                 ? strtoll(blob_text(description) + value, NULL, 10)
                                 : 1;
        const bool is_in_page = i == 2 && side == page->channels;
        if (side > 1 && !is_in_page && (i < 3 || stack->count == 0)) {
            stack_add_axis(stack, "TZCZ"[i], MIN(side, INT32_MAX));
        }
    }
}

/* Calibration function 0 is the straight line c0 + c1 x. No other function holds for a sum of samples. */
static void fit_imagej(Blob *description, Metadata *metadata, const Change *change) {
    if (change->after.type == IMGCONV_F16) {
        note(metadata->notes, "ImageJ's format has no 16-bit floats; --type f32 suits it");
    }
    remove_line(description, "\nmin=");
    remove_line(description, "\nmax=");
    scale_line(description, "\nxorigin=", 1, -change->left);
    scale_line(description, "\nyorigin=", 1, -change->top);
    if (change->dropped) {
        const Stack *stack = &metadata->stack;
        const char name = stack->names[change->depth_axis];
        double others = 1;
        for (int i = 0; i < stack->count; i++) {
            others *= i == change->depth_axis ? 1 : (double)stack->sides[i];
        }
        scale_line(description,
                   name == 'T'   ? "\nframes="
                   : name == 'C' ? "\nchannels="
                                 : "\nslices=",
                   1, -change->dropped);
        scale_line(description, "\nimages=", 1, -change->dropped * others);
        scale_line(description, "\nzorigin=", 1, -change->front);
    }
    size_t function, end;
    const bool is_curved = find_line(description, "\ncf=", &function, &end) &&
                           strtol(blob_text(description) + function, NULL, 10) != 0;
    if (!keeps_calibration(metadata, change) || (is_curved && change->gain != 1)) {
        remove_calibration(description, metadata);
    } else {
        scale_line(description, "\nc0=", change->gain, 0);
    }
}

/* The data is a head and items, whose sizes are in the other field. The head is "IJIJ" and then a kind and a
 * count for each run of items. It and the items of text are in the byte order of the file that they came
 * from.
 */
/* Whether --border valid leaves the page of this number in the stack. */
static bool keeps_page(const Stack *stack, const Change *change, int64_t page) {
    if (!change->dropped || stack->count == 0) {
        return true;
    }
    for (int i = change->depth_axis + 1; i < stack->count; i++) {
        page /= stack->sides[i];
    }
    const int64_t depth = stack->sides[change->depth_axis], z = page % depth - change->front;
    return z >= 0 && z < depth - change->dropped;
}

bool stack_fit_imagej(Blob *sizes_field, Blob *data_field, const Stack *stack, const Change *change,
                      bool has_moved) {
    uint32_t *sizes = (uint32_t *)sizes_field->bytes.data;
    uint8_t *data = data_field->bytes.data;
    const size_t count = sizes_field->bytes.size / sizeof *sizes;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        total += sizes[i];
    }
    if (total > data_field->bytes.size || count == 0 || sizes[0] % 8 != 4) {
        blob_mark_unfit(sizes_field);
        blob_mark_unfit(data_field);
        return false;
    }
    const bool big_endian = data[0] == 'I';
    const size_t head_size = sizes[0];
    uint32_t *head = (uint32_t *)data, *kept_run = head + 1;
    copy_in_order(data, data, head_size / 4, 4, big_endian);
    size_t from = head_size, to = head_size, item = 1, kept_items = 1;
    bool lost_places = false;
    for (const uint32_t *run = head + 1; run < head + head_size / 4; run += 2) {
        char kind[5] = "";
        store_number((uint8_t *)kind, 4, true, run[0]);
        const bool is_place = strcmp(kind, "roi ") == 0 || strcmp(kind, "over") == 0;
        const bool is_text =
            strcmp(kind, "info") == 0 || strcmp(kind, "labl") == 0 || strcmp(kind, "prop") == 0;
        const bool keeps =
            strcmp(kind, "rang") != 0 && !(is_place && has_moved); /* "rang" is minima and maxima */
        lost_places |= is_place && !keeps;
        const size_t kept_before = kept_items;
        for (uint32_t i = 0; i < run[1] && item < count; i++, item++) {
            const uint32_t size = sizes[item];
            if (keeps && (strcmp(kind, "labl") != 0 || keeps_page(stack, change, i))) {
                memmove(data + to, data + from, size);
                copy_in_order(data + to, data + to, is_text ? size / 2 : 0, 2, big_endian);
                sizes[kept_items++] = size;
                to += size;
            }
            from += size;
        }
        if (keeps) {
            kept_run[0] = run[0];
            kept_run[1] = (uint32_t)(kept_items - kept_before);
            kept_run += 2;
        }
    }
    sizes[0] = (uint32_t)((uint8_t *)kept_run - data);
    memmove(data + sizes[0], data + head_size, to - head_size);
    data_field->bytes.size = sizes[0] + to - head_size;
    sizes_field->bytes.size = kept_items * sizeof *sizes;
    if (kept_items == 1) {
        sizes_field->kind = data_field->kind = BLOB_ERASED;
    }
    return lost_places;
}

/* ---- tifffile ---- */

static const char *find_shape(const char *description) {
    return strstr(description, SHAPE_KEY) + strlen(SHAPE_KEY);
}

/* Returns the number of axes, or 0, and where their list ends. */
static int parse_shape(const char *description, int64_t shape[MOST_AXES], const char **end) {
    int axes = 0;
    for (*end = find_shape(description); axes < MOST_AXES && is_digit(**end); *end += strspn(*end, ", ")) {
        shape[axes++] = strtoll(*end, NULL, 10);
        *end += strspn(*end, "0123456789");
    }
    return **end == ']' ? axes : 0;
}

/* How many of the last axes belong to a page. */
static int axes_of_page(const int64_t *shape, int axes, const ImageFormat *page) {
    return page->channels > 1 || (axes > 2 && shape[axes - 1] == 1 && page->width > 1) ? 3 : 2;
}

/* tifffile calls an axis without a meaning Q or I. */
static void read_tifffile_axes(const char *description, const ImageFormat *page, Stack *stack) {
    int64_t shape[MOST_AXES];
    const char *end, *letters = strstr(description, AXES_KEY);
    const int axes = parse_shape(description, shape, &end);
    letters = letters && strcspn(letters + strlen(AXES_KEY), "\"") == (size_t)axes
                  ? letters + strlen(AXES_KEY)
                  : NULL;
    for (int i = 0; i < axes - axes_of_page(shape, axes, page); i++) {
        stack->is_stated = true;
        stack_add_axis(stack, (char)(letters && !strchr("QI", letters[i]) ? letters[i] : '?'),
                       MIN(MAX(shape[i], 1), INT32_MAX));
    }
}

/* The last axes are those of a page, whose channels are now interleaved even if they were planes. */
static void fit_shape(Blob *description, const Metadata *metadata, const Change *change) {
    const ImageFormat *before = &change->before, *after = &change->after;
    int64_t shape[MOST_AXES];
    const char *end;
    const int axes = parse_shape(blob_text(description), shape, &end);
    const int own = axes_of_page(shape, axes, before);
    int64_t *page = shape + MAX(axes - own, 0);
    const bool is_interleaved = axes >= own && page[0] == before->height && page[1] == before->width &&
                                (own == 2 || page[2] == before->channels);
    const bool has_planes = axes >= own && own == 3 && !is_interleaved && page[0] == before->channels &&
                            page[1] == before->height && page[2] == before->width;
    if (!(is_interleaved || has_planes) || before->channels != after->channels) {
        blob_mark_unfit(description);
        return;
    }
    const int64_t sides[] = {after->height, after->width, after->channels};
    memcpy(page, sides, (size_t)own * sizeof *page);
    shape[change->depth_axis] -= metadata->stack.is_stated ? change->dropped : 0;
    char list[MOST_AXES * NUMBER_TEXT_SIZE] = "";
    for (int i = 0; i < axes; i++) {
        append_text(list, sizeof list, "%s%lld", i ? ", " : "", (long long)shape[i]);
    }
    const char *text = blob_text(description);
    blob_replace(description, (size_t)(find_shape(text) - text), (size_t)(end - text), list, strlen(list));
    char *letters = has_planes ? strstr(blob_text(description), AXES_KEY) : NULL;
    if (letters && strcspn(letters + strlen(AXES_KEY), "\"") == (size_t)axes) {
        letters += strlen(AXES_KEY) + (size_t)axes - 3;
        memcpy(letters, (char[]){letters[1], letters[2], letters[0]}, 3);
    }
    char *flag = strstr(blob_text(description), TRUNCATED_KEY);
    if (flag) {
        const size_t flag_end = (size_t)(flag - blob_text(description)) + strlen(TRUNCATED_KEY);
        blob_replace(description, flag_end - strlen("true"), flag_end, "false", strlen("false"));
    }
}

uint64_t stack_unlisted_pages(const char *description, uint64_t page_samples, bool is_only_directory) {
    const StackKind kind = stack_kind(description);
    const char *end = kind == STACK_IMAGEJ && is_only_directory ? strstr(description, "\nimages=") : NULL;
    if (end) {
        return (uint64_t)MAX(strtoll(end + strlen("\nimages="), NULL, 10), 1);
    }
    int64_t shape[MOST_AXES];
    const int axes = kind == STACK_TIFFFILE && strstr(description, TRUNCATED_KEY)
                         ? parse_shape(description, shape, &end)
                         : 0;
    size_t samples = 1;
    for (int i = 0; i < axes; i++) {
        samples = size_product(samples, (size_t)shape[i]);
    }
    return MAX(samples / page_samples, 1);
}

void stack_read_axes(Metadata *metadata, const ImageFormat *page) {
    const Blob *description = metadata_find(metadata, BLOB_TIFF_FIELD, TAG_DESCRIPTION);
    switch (description ? stack_kind(blob_text(description)) : STACK_NONE) {
    case STACK_NONE: break;
    case STACK_OME: read_ome_axes(description, page, &metadata->stack); break;
    case STACK_IMAGEJ: read_imagej_axes(description, page, &metadata->stack); break;
    case STACK_TIFFFILE: read_tifffile_axes(blob_text(description), page, &metadata->stack); break;
    }
}

void stack_fit_description(Blob *description, Metadata *metadata, const Change *change) {
    const StackKind kind = stack_kind(blob_text(description));
    if (kind == STACK_IMAGEJ) {
        fit_imagej(description, metadata, change);
    } else if (kind != STACK_NONE && is_transposed(metadata)) {
        blob_mark_unfit(description);
    } else if (kind == STACK_TIFFFILE) {
        fit_shape(description, metadata, change);
    } else if (kind == STACK_OME) {
        fit_ome(description, metadata, change);
        if ((is_turned(metadata) || change->left || change->top) && xml_remove(description, "<ROI", "")) {
            xml_remove(description, "<ROIRef", "");
            metadata_add_unfit(metadata, "OME's regions");
        }
    }
}
