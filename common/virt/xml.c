// SPDX-License-Identifier: BSD-2-Clause
#include "common/virt/xml.h"

#include "common/text.h"

#include <libxml/parser.h>
#include <stdarg.h>
#include <string.h>

DEFINE_CLEANUP(xmlBuffer *, xmlBufferFree)

xmlDoc *xml_parse(const char *text, struct error *error)
{
	CLEANUP(xmlFreeDoc)
	xmlDoc *document = xmlReadDoc(BAD_CAST text, NULL, "UTF-8",
				      XML_PARSE_NONET | XML_PARSE_NOCDATA | XML_PARSE_NOERROR |
					      XML_PARSE_NOWARNING);

	if (document && !document->intSubset && xmlDocGetRootElement(document))
		return TAKE(document);
	return error_null(error, "the XML is not well formed, or has a document type");
}

/* XML allows characters that a terminal would obey. As references, they mean the same. */
static char *refer_to_controls(const char *text)
{
	char *result = NULL;
	size_t size;
	FILE *out = open_memstream(&result, &size);

	if (!out)
		return NULL;
	while (*text) {
		int length = text_span_printable(text) ?: strspn(text, "\t\n\r");

		if (length) {
			fwrite(text, 1, length, out);
		} else {
			length = strnlen(text, 4);
			fprintf(out, "&#%d;", xmlGetUTF8Char(BAD_CAST text, &length));
		}
		text += MAX(length, 1);
	}
	if (fclose(out) != 0)
		free(TAKE(result));
	return result;
}

char *xml_format(xmlNode *node)
{
	CLEANUP(xmlBufferFree) xmlBuffer *buffer = xmlBufferCreate();

	if (!node || !buffer || xmlNodeDump(buffer, node->doc, node, 0, 0) < 0)
		return NULL;
	return refer_to_controls((const char *)xmlBufferContent(buffer));
}

xmlNode *xml_find(xmlNode *node, const char *name)
{
	while (node && (node->type != XML_ELEMENT_NODE || !xmlStrEqual(node->name, BAD_CAST name)))
		node = node->next;
	return node;
}

xmlNode *xml_child(const xmlNode *parent, const char *name)
{
	return parent ? xml_find(parent->children, name) : NULL;
}

xmlNode *xml_metadata(const xmlNode *domain, const char *uri)
{
	const xmlNode *parent = xml_child(domain, "metadata");

	for (xmlNode *node = parent ? parent->children : NULL; node; node = node->next) {
		if (node->type == XML_ELEMENT_NODE && node->ns &&
		    xmlStrEqual(node->ns->href, BAD_CAST uri))
			return node;
	}
	return NULL;
}

static const char *text_of(const xmlNode *node)
{
	return node && node->type == XML_TEXT_NODE && node->content ? (const char *)node->content
								    : "";
}

const char *xml_attribute(const xmlNode *node, const char *name)
{
	const xmlAttr *attribute = node ? xmlHasProp(node, BAD_CAST name) : NULL;

	return text_of(attribute ? attribute->children : NULL);
}

const char *xml_content(const xmlNode *node)
{
	return text_of(node ? node->children : NULL);
}

bool xml_attribute_is(const xmlNode *node, const char *name, const char *value)
{
	return strcmp(xml_attribute(node, name), value) == 0;
}

long long xml_number(const xmlNode *node, const char *name, long long fallback)
{
	const char *text = xml_attribute(node, name);
	char *end;
	long long number = strtoll(text, &end, strncmp(text, "0x", 2) == 0 ? 16 : 10);

	return end == text || *end ? fallback : number;
}

xmlNode *xml_add(xmlNode *parent, const char *name)
{
	return parent ? xmlNewChild(parent, NULL, BAD_CAST name, NULL) : NULL;
}

int xml_set(xmlNode *node, const char *name, const char *format, ...)
{
	CLEANUP(free) char *value = NULL;
	va_list args;

	va_start(args, format);
	if (vasprintf(&value, format, args) < 0)
		value = NULL;
	va_end(args);
	return node && value && xmlSetProp(node, BAD_CAST name, BAD_CAST value) ? 0 : -ENOMEM;
}

void xml_remove(xmlNode *node)
{
	if (!node)
		return;
	xmlUnlinkNode(node);
	xmlFreeNode(node);
}

void xml_remove_if_empty(xmlNode *node)
{
	if (!xmlFirstElementChild(node))
		xml_remove(node);
}
