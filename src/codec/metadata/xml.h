/* Small corrections to XML that is otherwise carried unread. A `name` matches attributes and elements, or
 * with a "<" before it only elements. */
#pragma once

#include "codec/metadata/metadata.h"

/* Positions in the text. */
typedef struct {
    size_t start, value, value_end, end;
} XmlItem;

/* Finds the first item from item->end on. Start from {0}. */
bool xml_next(const Blob *xml, const char *name, XmlItem *item);

/* `holding` picks the items whose text has it; "" picks all. */
void xml_set(Blob *xml, const char *name, const char *holding, const char *value);
void xml_set_whole(Blob *xml, const char *name, int value);
void xml_add_to_whole(Blob *xml, const char *name, int amount);

/* Replaces the number of each item that has `holding` by factor * number + addend. */
void xml_scale(Blob *xml, const char *name, const char *holding, double factor, double addend);

/* The value of the first item from item->end on that has `holding`, or NULL. It is not terminated. */
const char *xml_find(const Blob *xml, const char *name, const char *holding, XmlItem *item);

/* Returns whether there were any. */
bool xml_remove(Blob *xml, const char *name, const char *holding);
