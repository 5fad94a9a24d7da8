/* pkg-config: libpcre2-8
 * Work: a match by code that it has compiled, and a pattern that is malformed */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "expect.h"

UNMOOR_CONNECTOR("pcre2");

static int work(void) {
    int error;
    PCRE2_SIZE offset;
    EXPECT(!pcre2_compile((PCRE2_SPTR) "(", 1, 0, &error, &offset, NULL));
    pcre2_code *pattern = pcre2_compile((PCRE2_SPTR) "(\\d+)-", PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL);
    EXPECT(pcre2_jit_compile(pattern, PCRE2_JIT_COMPLETE) == 0);
    EXPECT(pcre2_jit_match(pattern, (PCRE2_SPTR) "a 42-b", 6, 0, 0, pcre2_match_data_create(2, NULL), NULL) == 2);
    return 0;
}

UNMOOR_EXERCISE(work);
