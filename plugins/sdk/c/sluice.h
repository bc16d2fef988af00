/* Sluice plugin ABI, version 1. It needs no C library; see docs/plugin-abi.md. */
#ifndef SLUICE_H
#define SLUICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SLUICE_EXPORT(name) __attribute__((export_name(name)))
#define SLUICE_IMPORT(name) __attribute__((import_module("sluice"), import_name(name)))

/* Expands a string literal to the pointer and size that the imports take. */
#define SLUICE_TEXT(literal) ("" literal), (sizeof(literal) - 1)

enum {
    SLUICE_MAX_PATH = 256,    /* bytes in the path of a field */
    SLUICE_MAX_KEY = 1024,    /* bytes in a key of the state */
    SLUICE_MAX_VALUE = 65536, /* bytes in a value of the state */
    SLUICE_MAX_EMITTED = 1024 /* messages from one call; they may have 1 MiB more than the handled one */
};

enum { SLUICE_ERROR = -1, SLUICE_READY = 0, SLUICE_DROP = 0, SLUICE_PASS = 1 };

enum sluice_kind {
    SLUICE_TOO_DEEP = -2, /* the payload nests more than 128 levels */
    SLUICE_NOT_JSON = -1,
    SLUICE_NOT_CBOR = -1,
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

/* Needed with sluice_tick_every. Every message up to now, in milliseconds since 1970, has been
 * handled. Returns SLUICE_READY or SLUICE_ERROR. */
SLUICE_EXPORT("sluice_tick") int32_t sluice_tick(int64_t now);

/* An alternative to sluice_payload. Returns room for size bytes, or NULL. Until it asks again, the
 * host copies each payload there before sluice_handle, and the settings' JSON before sluice_init. */
SLUICE_EXPORT("sluice_buffer") void *sluice_buffer(size_t size);

/* What the host provides. Text has no final NUL. A function that fills a buffer copies
 * what fits and reports the whole size, so a size above the capacity means it was cut. */

SLUICE_IMPORT("topic") size_t sluice_topic(char *buffer, size_t capacity);

/* Copies the payload from offset on, and returns the size of all of it. */
SLUICE_IMPORT("payload") size_t sluice_payload(size_t offset, void *buffer, size_t capacity);

SLUICE_IMPORT("retained") bool sluice_retained(void);

/* Gives the first user property of that name, as text. Returns -1 if there is none. */
SLUICE_IMPORT("property") int32_t sluice_property(const char *name, size_t name_size, char *buffer, size_t capacity);

/* Returns -1 past the last. */
SLUICE_IMPORT("property_name") int32_t sluice_property_name(uint32_t index, char *buffer, size_t capacity);

/* When the broker took the message, or the time of the tick, in milliseconds since 1970. */
SLUICE_IMPORT("time") int64_t sluice_time(void);

/* Sets *number for a number, and to 0 or 1 for a bool; otherwise leaves it alone. */
SLUICE_IMPORT("json_number")
enum sluice_kind sluice_json_number(const char *path, size_t path_size, double *number);

/* Gives a string's content, or any other value's JSON. */
SLUICE_IMPORT("json_text")
enum sluice_kind sluice_json_text(const char *path, size_t path_size, char *buffer, size_t capacity, size_t *size);

/* The same two lookups, on a CBOR payload. A byte string is a SLUICE_STRING; an array or a map gives its CBOR. */
SLUICE_IMPORT("cbor_number")
enum sluice_kind sluice_cbor_number(const char *path, size_t path_size, double *number);

SLUICE_IMPORT("cbor_text")
enum sluice_kind sluice_cbor_text(const char *path, size_t path_size, char *buffer, size_t capacity, size_t *size);

/* The same two lookups, on the plugin's settings. */
SLUICE_IMPORT("setting_number")
enum sluice_kind sluice_setting_number(const char *path, size_t path_size, double *number);

SLUICE_IMPORT("setting_text")
enum sluice_kind sluice_setting_text(const char *path, size_t path_size, char *buffer, size_t capacity, size_t *size);

/* Gives the name of a top-level setting. Returns -1 past the last. */
SLUICE_IMPORT("setting_name") int32_t sluice_setting_name(uint32_t index, char *buffer, size_t capacity);

/* Gives the shortest JSON that reads back as number, in at most 32 bytes. Returns -1 for NaN or an infinity. */
SLUICE_IMPORT("format_number") int32_t sluice_format_number(double number, char *buffer, size_t capacity);

/* Reads a JSON number as the nearest double. Returns 0, or -1 if it is not one or is out of range. */
SLUICE_IMPORT("parse_number") int32_t sluice_parse_number(const char *text, size_t size, double *number);

/* Asks for ticks, at least 10 milliseconds apart. Only sluice_init may call it. */
SLUICE_IMPORT("tick_every") void sluice_tick_every(int32_t milliseconds);

/* The draft is the next message to be emitted. It starts as the message being handled; on a tick
 * it has QoS 1 and nothing else, not even a topic. */

SLUICE_IMPORT("draft_topic") void sluice_draft_topic(const char *topic, size_t size);

/* Replaces all user properties of that name. A value_size of -1 removes them. */
SLUICE_IMPORT("draft_property")
void sluice_draft_property(const char *name, size_t name_size, const char *value, int32_t value_size);

/* Also clears the header that says the payload is UTF-8. */
SLUICE_IMPORT("draft_content_type") void sluice_draft_content_type(const char *text, size_t size);

/* -1 leaves either as it is. */
SLUICE_IMPORT("draft_flags") void sluice_draft_flags(int32_t qos, int32_t retain);

/* Keeps only the topic and QoS: for a message that stands for others. */
SLUICE_IMPORT("draft_clear") void sluice_draft_clear(void);

/* Sends the draft with this payload (a size of -1: the handled message's own), ahead of the handled
 * message, and starts a new draft. An invalid topic, or too much output, is a trap. */
SLUICE_IMPORT("emit") void sluice_emit(const void *payload, int32_t size);

/* State survives a restart, a reload and a trap; variables do not. It is stored together with what was
 * emitted, and both are undone if the call fails. sluice_init may not use it. */

/* Returns -1 if there is no such key. */
SLUICE_IMPORT("state_get") int32_t sluice_state_get(const void *key, size_t key_size, void *buffer, size_t capacity);

/* Returns SLUICE_READY, or SLUICE_ERROR if the state is full; the host then gives the reason. */
SLUICE_IMPORT("state_set") int32_t sluice_state_set(const void *key, size_t key_size, const void *value, size_t size);

SLUICE_IMPORT("state_delete") void sluice_state_delete(const void *key, size_t key_size);

/* Gives the key that follows another, in byte order; an empty one comes before all. Returns -1 past the last. */
SLUICE_IMPORT("state_next") int32_t sluice_state_next(const void *after, size_t after_size, void *buffer, size_t capacity);

SLUICE_IMPORT("log") void sluice_log(enum sluice_level level, const char *text, size_t size);

/* Adds text to the reason that is reported if this call ends in SLUICE_ERROR or a trap. */
SLUICE_IMPORT("fail") void sluice_fail(const char *text, size_t size);

/* Conveniences. */

static inline size_t sluice_length(const char *text) {
    /* volatile keeps the compiler from turning this loop into a call to strlen. */
    const volatile char *end = text;
    while (*end) end++;
    return (size_t)(end - text);
}

/* Ends the reason with text: return sluice_error("no good"); */
static inline int32_t sluice_error(const char *text) {
    sluice_fail(text, sluice_length(text));
    return SLUICE_ERROR;
}

static inline void sluice_info(const char *text) { sluice_log(SLUICE_LOG_INFO, text, sluice_length(text)); }

/* Whether the message deletes its topic's retained one. Most plugins should pass it. */
static inline bool sluice_is_deletion(size_t payload_size) { return payload_size == 0 && sluice_retained(); }

/* Changes the message to the draft with this payload: return sluice_replace(text, size); */
static inline int32_t sluice_replace(const void *payload, size_t size) {
    sluice_emit(payload, (int32_t)size);
    return SLUICE_DROP;
}

/* Changes the message to the draft, with the payload that it has: return sluice_resend(); */
static inline int32_t sluice_resend(void) {
    sluice_emit(NULL, -1);
    return SLUICE_DROP;
}

/* Says why a JSON lookup that wanted a number found this kind, and returns SLUICE_ERROR. */
static inline int32_t sluice_not_a_number(const char *path, size_t path_size, enum sluice_kind kind) {
    static const char *const names[] = {"missing", "null", "a boolean", "out of range", "a string", "an array", "an object"};
    if (kind == SLUICE_NOT_JSON) return sluice_error("the payload is not valid JSON");
    if (kind == SLUICE_TOO_DEEP) return sluice_error("the payload's JSON nests too deeply");
    sluice_error("field \"");
    sluice_fail(path, path_size);
    sluice_error("\" is ");
    sluice_error(names[kind]);
    return kind == SLUICE_MISSING || kind == SLUICE_NUMBER ? SLUICE_ERROR : sluice_error(", not a number");
}

/* Reads a number from a JSON payload, or gives the reason: if (!sluice_number("co2", &co2)) return SLUICE_ERROR; */
static inline bool sluice_number(const char *path, double *number) {
    enum sluice_kind kind = sluice_json_number(path, sluice_length(path), number);
    if (kind != SLUICE_NUMBER) sluice_not_a_number(path, sluice_length(path), kind);
    return kind == SLUICE_NUMBER;
}

/* Says that a setting breaks a rule, such as "must be a number", and returns false. */
static inline bool sluice_refuse(const char *name, const char *rule) {
    sluice_error("\"");
    sluice_error(name);
    sluice_error("\" ");
    sluice_error(rule);
    return false;
}

/* Reads a numeric setting; a missing one leaves *number alone. For any other kind it gives the reason and returns false. */
static inline bool sluice_optional_number(const char *name, double *number) {
    enum sluice_kind kind = sluice_setting_number(name, sluice_length(name), number);
    return kind == SLUICE_NUMBER || kind == SLUICE_MISSING || sluice_refuse(name, "must be a number");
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
