#include "codec/metadata/xml.h"

#include <stdio.h>
#include <string.h>

#include "codec/text/number.h"

#define SPACE " \t\r\n"

enum { NAME_SIZE = 64 };

/* `at` is just past the name. Both return false where the text ends first. */
static bool finish_attribute(const char *text, size_t at, XmlItem *item) {
    item->value = at + 1;
    const char *quote = strchr(text + item->value, text[at]);
    item->value_end = quote ? (size_t)(quote - text) : 0;
    item->end = item->value_end + 1;
    return quote != NULL;
}

static bool finish_element(const char *text, size_t at, const char *name, XmlItem *item) {
    const char *bracket = strchr(text + at, '>');
    if (!bracket) {
        return false;
    }
    item->value = item->value_end = item->end = (size_t)(bracket + 1 - text);
    if (bracket[-1] == '/') {
        return true;
    }
    char closing[NAME_SIZE];
    const int length = snprintf(closing, sizeof closing, "</%s>", name);
    const char *end = strstr(bracket, closing);
    item->value_end = end ? (size_t)(end - text) : 0;
    item->end = item->value_end + (size_t)length;
    return end != NULL;
}

bool xml_next(const Blob *xml, const char *name, XmlItem *item) {
    const bool only_elements = *name == '<';
    name += only_elements;
    const char *text = blob_text(xml);
    for (const char *at = text + item->end; (at = strstr(at, name)); at++) {
        if ((size_t)(at - text) <= item->end) {
            continue;
        }
        const char *after = at + strlen(name), *equals = after + strspn(after, SPACE);
        item->start = (size_t)(at - 1 - text);
        if (at[-1] == '<' && *after && strchr(SPACE "/>", *after)) {
            return finish_element(text, (size_t)(after - text), name, item);
        }
        const char *quote = *equals == '=' ? equals + 1 + strspn(equals + 1, SPACE) : "";
        if (!only_elements && strchr(SPACE, at[-1]) && (*quote == '"' || *quote == '\'')) {
            return finish_attribute(text, (size_t)(quote - text), item);
        }
    }
    return false;
}

const char *xml_find(const Blob *xml, const char *name, const char *holding, XmlItem *item) {
    while (xml_next(xml, name, item)) {
        if (memmem(blob_text(xml) + item->start, item->end - item->start, holding, strlen(holding))) {
            return blob_text(xml) + item->value;
        }
    }
    return NULL;
}

typedef struct {
    const char *holding, *value; /* without a value, the old number is scaled */
    double factor, addend;
    bool removes;
} Edit;

/* One pass, since OME can have a million items. */
static bool apply(Blob *xml, const char *name, const Edit *edit) {
    const char *text = blob_text(xml);
    Buffer edited = {0};
    size_t copied = 0;
    for (XmlItem item = {0}; xml_find(xml, name, edit->holding, &item);) {
        if (item.value == item.end && !edit->removes) {
            continue;
        }
        Number old = {0};
        char scaled[NUMBER_TEXT_SIZE + 1];
        number_parse(text + item.value + strspn(text + item.value, SPACE), '.', &old);
        *number_print_real(scaled, old.real * edit->factor + edit->addend) = '\0';
        buffer_put(&edited, text + copied, (edit->removes ? item.start : item.value) - copied);
        buffer_put_text(&edited, edit->value ? edit->value : scaled);
        copied = edit->removes ? item.end : item.value_end;
    }
    if (edited.refused) {
        blob_mark_unfit(xml);
    } else if (copied > 0) {
        blob_replace(xml, 0, copied, edited.data, edited.size);
    }
    buffer_free(&edited);
    return copied > 0;
}

void xml_set(Blob *xml, const char *name, const char *holding, const char *value) {
    apply(xml, name, &(Edit){.holding = holding, .value = value});
}

void xml_set_whole(Blob *xml, const char *name, int value) {
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    xml_set(xml, name, "", text);
}

void xml_add_to_whole(Blob *xml, const char *name, int amount) {
    xml_scale(xml, name, "", 1, amount);
}

void xml_scale(Blob *xml, const char *name, const char *holding, double factor, double addend) {
    if (factor != 1 || addend != 0) {
        apply(xml, name, &(Edit){.holding = holding, .factor = factor, .addend = addend});
    }
}

bool xml_remove(Blob *xml, const char *name, const char *holding) {
    return apply(xml, name, &(Edit){.holding = holding, .value = "", .removes = true});
}
