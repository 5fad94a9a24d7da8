/* pkg-config: gio-2.0
 * Work: a task on its thread pool, a main loop, and a file that is missing */
#include <gio/gio.h>

#include "expect.h"

UNMOOR_CONNECTOR("glib");
/* GLib has no way to end its pools' threads. */
UNMOOR_RETIRE_IDLE_THREADS();

static void keep_result(GObject *file, GAsyncResult *result, gpointer place) {
    (void)file;
    *(GAsyncResult **)place = g_object_ref(result);
}

static int work(void) {
    GAsyncResult *result = NULL;
    GError *error = NULL;
    GFile *file = g_vfs_get_file_for_path(g_vfs_get_local(), "/no such file");
    g_file_read_async(file, G_PRIORITY_DEFAULT, NULL, keep_result, &result);
    while (!result) g_main_context_iteration(NULL, TRUE);
    EXPECT(!g_file_read_finish(file, result, &error) && error->code == G_IO_ERROR_NOT_FOUND);
    return 0;
}

UNMOOR_EXERCISE(work);
