/* pkg-config: libxml-2.0
 * Work: XPath on a document in another encoding, and one that is malformed */
#include <libxml/parser.h>
#include <libxml/xpath.h>

#include "expect.h"

UNMOOR_CONNECTOR("libxml2");

static xmlDocPtr parse(const char *text) {
    return xmlReadMemory(text, (int)strlen(text), NULL, NULL, XML_PARSE_NOERROR | XML_PARSE_NONET);
}

static int work(void) {
    EXPECT(!parse("<orders>") && xmlGetLastError());
    xmlDocPtr document = parse("<?xml version='1.0' encoding='windows-1252'?><orders><n>40</n><n>2</n>\x80</orders>");
    EXPECT(document);
    EXPECT(xmlXPathEvalExpression(BAD_CAST "sum(//n)", xmlXPathNewContext(document))->floatval == 42);
    return 0;
}

UNMOOR_EXERCISE(work);
