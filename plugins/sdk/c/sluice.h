/* Sluice plugin ABI, version 1. It needs no C library; see docs/plugins.md. */
#ifndef SLUICE_H
#define SLUICE_H

#include <stddef.h>
#include <stdint.h>

#define SLUICE_EXPORT(name) __attribute__((export_name(name)))
#define SLUICE_IMPORT(name) __attribute__((import_module("sluice"), import_name(name)))

/* Expands a string literal to the pointer and size that the imports take. */
#define SLUICE_TEXT(literal) ("" literal), (sizeof(literal) - 1)

#define SLUICE_MAX_PATH 256

enum { SLUICE_ERROR = -1, SLUICE_READY = 0, SLUICE_DROP = 0, SLUICE_PASS = 1 };

enum sluice_kind {
    SLUICE_TOO_DEEP = -2, /* the payload nests more than 128 levels */
    SLUICE_NOT_JSON = -1,
    SLUICE_MISSING = 0,
    SLUICE_NULL = 1,
    SLUICE_BOOL = 2,
    SLUICE_NUMBER = 3,
    SLUICE_STRING = 4,
    SLUICE_ARRAY = 5,
    SLUICE_OBJECT = 6,
};

enum sluice_level { SLUICE_LOG_DEBUG, SLUICE_LOG_INFO, SLUICE_LOG_WARN, SLUICE_LOG_ERROR };

/* What a plugin defines. These declarations export it. */

/* The version marker; weak, so that any number of files may include this header. */
SLUICE_EXPORT("sluice_abi_v1") __attribute__((weak)) void sluice_abi_v1(void) {}

/* Required. Returns SLUICE_PASS, SLUICE_DROP or SLUICE_ERROR. */
SLUICE_EXPORT("sluice_handle") int32_t sluice_handle(size_t payload_size);

/* Needed to take settings. Returns SLUICE_READY or SLUICE_ERROR. */
SLUICE_EXPORT("sluice_init") int32_t sluice_init(size_t settings_size);

/* Needed to read raw input. Returns room for size bytes, or NULL. Until it asks again, the host
 * copies each payload there before sluice_handle, and the settings' JSON before sluice_init. */
SLUICE_EXPORT("sluice_buffer") void *sluice_buffer(size_t size);

/* What the host provides. Text has no final NUL. A function that fills a buffer copies
 * what fits and reports the whole size, so a size above the capacity means it was cut. */

SLUICE_IMPORT("topic") size_t sluice_topic(char *buffer, size_t capacity);

/* When the broker took the message, in milliseconds since 1970. */
SLUICE_IMPORT("time") int64_t sluice_time(void);

/* Sets *number for a number, and to 0 or 1 for a bool; otherwise leaves it alone. */
SLUICE_IMPORT("json_number")
enum sluice_kind sluice_json_number(const char *path, size_t path_size, double *number);

/* Gives a string's content, or any other value's JSON. */
SLUICE_IMPORT("json_text")
enum sluice_kind sluice_json_text(const char *path, size_t path_size, char *buffer, size_t capacity, size_t *size);

/* The same two lookups, on the plugin's settings. */
SLUICE_IMPORT("setting_number")
enum sluice_kind sluice_setting_number(const char *path, size_t path_size, double *number);

SLUICE_IMPORT("setting_text")
enum sluice_kind sluice_setting_text(const char *path, size_t path_size, char *buffer, size_t capacity, size_t *size);

/* Gives the name of a top-level setting. Returns -1 past the last. */
SLUICE_IMPORT("setting_name") int32_t sluice_setting_name(uint32_t index, char *buffer, size_t capacity);

SLUICE_IMPORT("log") void sluice_log(enum sluice_level level, const char *text, size_t size);

/* Adds text to the reason that is reported if this call ends in SLUICE_ERROR or a trap. */
SLUICE_IMPORT("fail") void sluice_fail(const char *text, size_t size);

/* Conveniences. */

/* Ends the reason with text: return sluice_error("no good"); */
static inline int32_t sluice_error(const char *text) {
    /* volatile keeps the compiler from turning this loop into a call to strlen. */
    const volatile char *end = text;
    while (*end) end++;
    sluice_fail(text, (size_t)(end - text));
    return SLUICE_ERROR;
}

/* Returns SLUICE_READY if every setting is in known, a list that ends
 * with NULL. Otherwise it names the stranger and returns SLUICE_ERROR. */
static inline int32_t sluice_check_settings(const char *const *known) {
    char name[64];
    int32_t whole;
    for (uint32_t index = 0; (whole = sluice_setting_name(index, name, sizeof name)) >= 0; index++) {
        size_t size = (size_t)whole < sizeof name ? (size_t)whole : sizeof name;
        const char *const *k = known;
        for (; *k; k++) {
            size_t i = 0;
            while (i < size && (*k)[i] && (*k)[i] == name[i]) i++;
            if (i == (size_t)whole && !(*k)[i]) break;
        }
        if (*k) continue;

        sluice_error("unknown setting \"");
        sluice_fail(name, size);
        sluice_error("\" (it takes ");
        for (k = known; *k; k++) {
            if (k != known) sluice_error(", ");
            sluice_error(*k);
        }
        return sluice_error(")");
    }
    return SLUICE_READY;
}

#endif
