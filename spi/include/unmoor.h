/* Makes a shared library in C or C++ a connector of Unmoor. There is nothing to link.
 *
 *     #include <unmoor.h>
 *
 *     static int work(void) { return 0; }
 *     static int stop(void) { return 0; }
 *
 *     UNMOOR_CONNECTOR("demo");
 *     UNMOOR_EXERCISE(work);
 *     UNMOOR_RELEASE_HOOK(stop);
 *
 * Each function is an `int f(void)` that returns 0 for success. An exception that leaves one is its failure.
 * The macros go outside functions, in any of the library's files. Other programs can still load the library.
 * The header needs C11 or C++11, and GCC or Clang.
 *
 * SPDX-License-Identifier: Apache-2.0
 */

#ifndef UNMOOR_H
#define UNMOOR_H

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#ifdef __cplusplus
#include <exception>
#endif

#define UNMOOR_VERSION "0.2.0"

/* Declares the connector. Write it once. `name` is a string of letters, digits, `-` and `_`. */
#define UNMOOR_CONNECTOR(name) \
    UNMOOR_ENTRY_POINT_ \
    UNMOOR_MANIFEST_(__COUNTER__, "abi=1+c-header\nspi=" UNMOOR_VERSION "\nname=" name)

/* Runs `function` at each load, after the constructors. If it fails so does the load, and the hooks run. Several run
 * in the order of their lines. */
#define UNMOOR_INIT(function) UNMOOR_FUNCTION_(__COUNTER__, UNMOOR_KIND_INIT_, __LINE__, #function, function)

/* Declares typical work, for `unmoor check` to run between load and release. */
#define UNMOOR_EXERCISE(function) UNMOOR_FUNCTION_(__COUNTER__, UNMOOR_KIND_EXERCISE_, 0, #function, function)

/* Runs `function` once, when the last lease ends, on a thread of its own and under a deadline. It also runs after a
 * failed `init`, so it must cope with things that never started. */
#define UNMOOR_RELEASE_HOOK(function) UNMOOR_FUNCTION_(__COUNTER__, UNMOOR_KIND_HOOK_, 0, #function, function)

/* A release hook with an order other than 0. Hooks run one after another, sorted by order and then by name. */
#define UNMOOR_RELEASE_HOOK_AT(function, order) \
    UNMOOR_FUNCTION_(__COUNTER__, UNMOOR_KIND_HOOK_, order, #function, function)

/* Your word that, once the hooks have run, a thread of this library that is waiting has no work left. When all of them
 * wait, the host ends them where they are, and nothing on their stacks is destroyed. */
#define UNMOOR_RETIRE_IDLE_THREADS() UNMOOR_ENTRY_(__COUNTER__, UNMOOR_KIND_RETIRE_THREADS_, 0, "", NULL)

/* Shares `library`, such as "libcuda.so", with the process. It is your word that after your hooks that library keeps
 * no thread, callback or pointer of this one. */
#define UNMOOR_VOUCH(library) UNMOOR_MANIFEST_(__COUNTER__, "vouch=" library)

/* Your word that only this library's functions free or close what it makes. Without it, if a host has taken one
 * of its symbols, the release frees only what its constructors allocated, because that host may have freed the rest. */
#define UNMOOR_SWEEP_ALL() UNMOOR_MANIFEST_(__COUNTER__, "sweep=all")

/* Has every host load this library in a process of its own. It is for one that can never unload, or that may crash. */
#define UNMOOR_ISOLATE() UNMOOR_MANIFEST_(__COUNTER__, "isolation=process")

enum unmoor_level { UNMOOR_ERROR = 1, UNMOOR_WARN, UNMOOR_INFO, UNMOOR_DEBUG, UNMOOR_TRACE };

/* Writes to the host's log, from any thread: `UNMOOR_LOG(UNMOOR_INFO, "%d rows", rows)`. In another program, errors and
 * warnings go to standard error. This message, like that of `unmoor_fail`, is cut off at 4,095 bytes. */
#define UNMOOR_LOG(level, ...) unmoor_log_(level, __FILE__, __LINE__, __VA_ARGS__)

/* Says why the hook, `init` or exercise on this thread fails, and returns 1: `return unmoor_fail("no %s", what);`. */
static inline int unmoor_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* How many milliseconds the hook on this thread may still take, or -1 if there is no such hook. */
static inline long long unmoor_time_left_ms(void);

/* What follows is how those work. Names that end in `_` are not for users. */

#ifdef __cplusplus
extern "C" {
#endif

/* The host's functions. The table grows at its end, so a later field may be read only if `size` covers it. */
struct unmoor_host {
    size_t size;
    int (*max_level)(void);
    void (*log)(const void *image, int level, const char *file, int line, const char *message);
    void (*fail)(const char *message);
    long long (*time_left_ms)(void);
};

enum { UNMOOR_KIND_MANIFEST_, UNMOOR_KIND_INIT_, UNMOOR_KIND_EXERCISE_, UNMOOR_KIND_HOOK_, UNMOOR_KIND_RETIRE_THREADS_ };

/* What one macro has declared. A constructor adds it to the list, which no linker flag can then discard. */
struct unmoor_entry {
    const struct unmoor_entry *next;
    int kind;
    int order;
    const char *text;
    int (*run)(void);
};

struct unmoor_state {
    const struct unmoor_host *host;
    const void *image;
    const struct unmoor_entry *entries;
};

/* If the linker misses this, the library lacks its UNMOOR_CONNECTOR. */
extern __attribute__((visibility("hidden"))) struct unmoor_state unmoor_connector_state_;

/* The host calls this before the constructors, so that they can log, and again after them for the entries. */
__attribute__((visibility("default"))) const struct unmoor_entry *unmoor_c_connector(const struct unmoor_host *host,
                                                                                     const void *image);

#ifdef __cplusplus
}
#endif

/* It may stand in a C++ namespace, since a function or variable with C's linkage is the same in each. */
#ifdef __cplusplus
#define UNMOOR_C_LINKAGE_(definitions) extern "C" { definitions }
#else
#define UNMOOR_C_LINKAGE_(definitions) definitions
#endif

#define UNMOOR_ENTRY_POINT_ \
    UNMOOR_C_LINKAGE_( \
        __attribute__((visibility("hidden"))) struct unmoor_state unmoor_connector_state_; \
        __attribute__((visibility("default"))) \
        const struct unmoor_entry *unmoor_c_connector(const struct unmoor_host *host, const void *image) { \
            unmoor_connector_state_.host = host; \
            unmoor_connector_state_.image = image; \
            return unmoor_connector_state_.entries; \
        })

#define UNMOOR_JOIN_(prefix, number) prefix##number

/* It ends in a declaration, which takes the user's semicolon. */
#define UNMOOR_ENTRY_(number, kind, order, text, run) UNMOOR_NUMBERED_ENTRY_(number, kind, order, text, run)
#define UNMOOR_NUMBERED_ENTRY_(number, kind, order, text, run) \
    __attribute__((constructor)) static void unmoor_add_##number(void) { \
        static struct unmoor_entry entry = {NULL, kind, order, text, run}; \
        entry.next = unmoor_connector_state_.entries; \
        unmoor_connector_state_.entries = &entry; \
    } \
    struct unmoor_end_of_macro_

#ifdef __APPLE__
#define UNMOOR_SECTION_ "__DATA,__unmoor"
#else
#define UNMOOR_SECTION_ ".unmoor"
#endif

/* The host reads these lines from the file, before it runs any of its code. */
#define UNMOOR_MANIFEST_(number, lines) \
    __attribute__((used, section(UNMOOR_SECTION_))) static const char UNMOOR_JOIN_(unmoor_lines_, number)[] = lines; \
    UNMOOR_ENTRY_(number, UNMOOR_KIND_MANIFEST_, 0, UNMOOR_JOIN_(unmoor_lines_, number), NULL)

#if defined(__cplusplus) && defined(__cpp_exceptions)
#define UNMOOR_CALL_(function) \
    try { \
        return function(); \
    } catch (const std::exception &error) { \
        return unmoor_fail("it threw an exception: %s", error.what()); \
    } catch (...) { \
        return unmoor_fail("it threw an exception"); \
    }
#elif defined(__cplusplus)
#define UNMOOR_CALL_(function) return function();
#else
/* The declaration checks the function's type, and lets one that is not static be defined later. */
#define UNMOOR_CALL_(function) \
    int function(void); \
    return function();
#endif

#define UNMOOR_FUNCTION_(number, kind, order, name, function) \
    static int UNMOOR_JOIN_(unmoor_run_, number)(void) { UNMOOR_CALL_(function) } \
    UNMOOR_ENTRY_(number, kind, order, name, UNMOOR_JOIN_(unmoor_run_, number))

__attribute__((format(printf, 4, 5)))
static inline void unmoor_log_(int level, const char *file, int line, const char *format, ...) {
    const struct unmoor_host *host = unmoor_connector_state_.host;
    char message[4096];
    va_list arguments;
    if (host ? level > host->max_level() : level > UNMOOR_WARN) {
        return;
    }
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (host) {
        host->log(unmoor_connector_state_.image, level, file, line, message);
    } else {
        fprintf(stderr, "%s:%d: %s\n", file, line, message);
    }
}

static inline int unmoor_fail(const char *format, ...) {
    const struct unmoor_host *host = unmoor_connector_state_.host;
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (host) {
        host->fail(message);
    } else {
        fprintf(stderr, "%s\n", message);
    }
    return 1;
}

static inline long long unmoor_time_left_ms(void) {
    return unmoor_connector_state_.host ? unmoor_connector_state_.host->time_left_ms() : -1;
}

#endif
