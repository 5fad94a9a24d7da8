/* pkg-config: lua5.4
 * Work: a script with a coroutine, and one that raises an error */
#include <lauxlib.h>
#include <lualib.h>

#include "expect.h"

UNMOOR_CONNECTOR("lua");

static int work(void) {
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    EXPECT(luaL_dostring(lua, "error('on purpose')") && strstr(lua_tostring(lua, -1), "on purpose"));
    EXPECT(!luaL_dostring(lua, "return coroutine.wrap(function() coroutine.yield(6 * 7) end)()"));
    EXPECT(lua_tointeger(lua, -1) == 42);
    return 0;
}

UNMOOR_EXERCISE(work);
