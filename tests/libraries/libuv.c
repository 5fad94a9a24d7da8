/* pkg-config: libuv
 * Work: a file that is missing, asked for on its thread pool */
#include <uv.h>

#include "expect.h"

UNMOOR_CONNECTOR("libuv");

static void ignore(uv_fs_t *request) { (void)request; }

static int work(void) {
    uv_fs_t request;
    uv_fs_stat(uv_default_loop(), &request, "/no such file", ignore);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    EXPECT(request.result == UV_ENOENT);
    return 0;
}

/* It joins the pool's threads. */
static int shut_down(void) {
    uv_library_shutdown();
    return 0;
}

UNMOOR_RELEASE_HOOK(shut_down);
UNMOOR_EXERCISE(work);
