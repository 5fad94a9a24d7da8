/* pkg-config: odbc
 * Work: a query and a bad one, through the SQLite driver that unixODBC opens */
#include <sql.h>
#include <sqlext.h>

#include "expect.h"

UNMOOR_CONNECTOR("odbc");

static int work(void) {
    SQLHANDLE environment, connection, statement;
    SQLINTEGER answer = 0;
    SQLCHAR state[6], message[200];
    SQLAllocHandle(SQL_HANDLE_ENV, SQL_NULL_HANDLE, &environment);
    SQLSetEnvAttr(environment, SQL_ATTR_ODBC_VERSION, (SQLPOINTER)SQL_OV_ODBC3, 0);
    SQLAllocHandle(SQL_HANDLE_DBC, environment, &connection);
    SQLCHAR address[] = "Driver=SQLite3;Database=:memory:";
    EXPECT(SQL_SUCCEEDED(SQLDriverConnect(connection, NULL, address, SQL_NTS, NULL, 0, NULL, SQL_DRIVER_NOPROMPT)));
    SQLAllocHandle(SQL_HANDLE_STMT, connection, &statement);
    EXPECT(SQLExecDirect(statement, (SQLCHAR *)"SELECT * FROM nothing", SQL_NTS) == SQL_ERROR);
    SQLGetDiagRec(SQL_HANDLE_STMT, statement, 1, state, NULL, message, sizeof message, NULL);
    EXPECT(strstr((char *)message, "nothing"));
    EXPECT(SQL_SUCCEEDED(SQLExecDirect(statement, (SQLCHAR *)"SELECT 6 * 7", SQL_NTS)));
    SQLFetch(statement);
    SQLGetData(statement, 1, SQL_C_SLONG, &answer, 0, NULL);
    EXPECT(answer == 42);
    SQLFreeHandle(SQL_HANDLE_STMT, statement);
    SQLDisconnect(connection);
    SQLFreeHandle(SQL_HANDLE_DBC, connection);
    return SQLFreeHandle(SQL_HANDLE_ENV, environment);
}

UNMOOR_EXERCISE(work);
