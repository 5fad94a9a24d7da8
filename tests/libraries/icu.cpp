/* pkg-config: icu-i18n
 * Work: collation, a time zone, and a pattern that is malformed */
#include <unicode/coll.h>
#include <unicode/regex.h>
#include <unicode/timezone.h>

#include "expect.h"

UNMOOR_CONNECTOR("icu");

static int work() {
    UErrorCode status = U_ZERO_ERROR;
    EXPECT(icu::Collator::createInstance("sv", status)->compare(u"\u00e4", u"z", status) == UCOL_GREATER);
    EXPECT(icu::TimeZone::createTimeZone("Europe/Oslo")->getRawOffset() == 3600 * 1000);
    EXPECT(!icu::RegexPattern::compile(u"(", 0, status) && status == U_REGEX_MISMATCHED_PAREN);
    return 0;
}

UNMOOR_EXERCISE(work);
