/* pkg-config: libpq
 * Work: a query and a bad one over TLS, and a login that is refused */
#include <libpq-fe.h>

#include "expect.h"

UNMOOR_CONNECTOR("libpq");

static PGconn *connect_with(const char *key, const char *value) {
    const char *keys[] = {"dbname", key, NULL};
    const char *values[] = {getenv("UNMOOR_TEST_POSTGRES"), value, NULL};
    return PQconnectdbParams(keys, values, 1);
}

static int work(void) {
    PGconn *refused = connect_with("user", "a stranger");
    EXPECT(PQstatus(refused) == CONNECTION_BAD);
    PQfinish(refused);
    PGconn *connection = connect_with("sslmode", "require");
    EXPECT(PQsslInUse(connection));
    EXPECT(PQresultStatus(PQexec(connection, "SELECT 1 / 0")) == PGRES_FATAL_ERROR);
    EXPECT(!strcmp(PQgetvalue(PQexec(connection, "SELECT 6 * 7"), 0, 0), "42"));
    /* The connection and the results are left to the sweep. */
    return 0;
}

UNMOOR_EXERCISE(work);
