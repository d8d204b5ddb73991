/* SPDX-License-Identifier: BSD-2-Clause */
/* Additions to libxml2. Readers take a NULL node as an absent one, so that calls can nest. */
#pragma once

#include "common/error.h"

#include <libxml/tree.h>
#include <stdbool.h>

DEFINE_CLEANUP(xmlDoc *, xmlFreeDoc)

/* Fetches nothing, and refuses a document type. The result has a root element. */
xmlDoc *xml_parse(const char *text, struct error *error);
/* The element as a string that the caller frees, or NULL. */
char *xml_format(xmlNode *node);

/* The first child, and the first of `node` and its later siblings, with that local name. */
xmlNode *xml_child(const xmlNode *parent, const char *name);
xmlNode *xml_find(xmlNode *node, const char *name);
/* The element of that namespace in the <metadata> of a <domain>. */
xmlNode *xml_metadata(const xmlNode *domain, const char *uri);

#define XML_FOREACH(node, parent, name)                          \
	for (xmlNode * (node) = xml_child(parent, name); (node); \
	     (node) = xml_find((node)->next, name))

/* These belong to the document, and are "" if absent. */
const char *xml_attribute(const xmlNode *node, const char *name);
const char *xml_content(const xmlNode *node);
bool xml_attribute_is(const xmlNode *node, const char *name, const char *value);
/* Decimal, or hexadecimal after "0x". */
long long xml_number(const xmlNode *node, const char *name, long long fallback);

/* Returns NULL, as xml_set() returns -ENOMEM, if memory runs out or the node is NULL. */
xmlNode *xml_add(xmlNode *parent, const char *name);
PRINTF(3, 4) int xml_set(xmlNode *node, const char *name, const char *format, ...);
void xml_remove(xmlNode *node);
/* Removes it unless it has an element in it. */
void xml_remove_if_empty(xmlNode *node);
