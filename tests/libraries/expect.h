/* What the connectors here have in common. */
#include <stdlib.h>
#include <string.h>

#include <unmoor.h>

/* Fails the exercise unless `condition` holds. */
#define EXPECT(condition) \
    do { \
        if (!(condition)) return unmoor_fail("%s:%d: %s", __FILE__, __LINE__, #condition); \
    } while (0)
