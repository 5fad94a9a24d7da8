/* pkg-config: libarchive
 * Work: a compressed archive written and read, and one that is cut short */
#include <archive.h>
#include <archive_entry.h>

#include "expect.h"

UNMOOR_CONNECTOR("libarchive");

static int read_first(const char *bytes, size_t size, struct archive_entry **entry) {
    struct archive *reader = archive_read_new();
    archive_read_support_filter_zstd(reader);
    archive_read_support_format_tar(reader);
    int result = archive_read_open_memory(reader, bytes, size);
    return result == ARCHIVE_OK ? archive_read_next_header(reader, entry) : result;
}

static int work(void) {
    static char bytes[20000];
    size_t size;
    struct archive *writer = archive_write_new();
    struct archive_entry *entry = archive_entry_new();
    archive_write_add_filter_zstd(writer);
    archive_write_set_format_pax(writer);
    archive_write_open_memory(writer, bytes, sizeof bytes, &size);
    archive_entry_set_pathname(entry, "orders");
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, 0);
    EXPECT(archive_write_header(writer, entry) == ARCHIVE_OK && archive_write_free(writer) == ARCHIVE_OK);
    EXPECT(read_first(bytes, size, &entry) == ARCHIVE_OK && !strcmp(archive_entry_pathname(entry), "orders"));
    EXPECT(read_first(bytes, 20, &entry) == ARCHIVE_FATAL);
    return 0;
}

UNMOOR_EXERCISE(work);
