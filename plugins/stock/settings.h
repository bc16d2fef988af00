/* Readers of settings. Each leaves its result alone if the setting is missing. For one that
 * is wrong it gives the reason, by name, and returns false. */
#ifndef SETTINGS_H
#define SETTINGS_H

#include "sluice.h"

struct path {
    char text[SLUICE_MAX_PATH];
    size_t size;
};

static inline bool has_setting(const char *name) {
    double ignored;
    return sluice_setting_number(name, sluice_length(name), &ignored) != SLUICE_MISSING;
}

static inline bool read_path(const char *name, struct path *path) {
    if (!has_setting(name)) return true;
    enum sluice_kind kind = sluice_setting_text(name, sluice_length(name), path->text, sizeof path->text, &path->size);
    return (kind == SLUICE_STRING && path->size <= sizeof path->text) || sluice_refuse(name, "must be a string of at most 256 bytes");
}

/* Reads one element of a list of paths, whose name has at most 16 bytes. Returns SLUICE_STRING,
 * SLUICE_MISSING past the last, or else refuses the list and returns SLUICE_NOT_JSON. */
static inline enum sluice_kind read_listed_path(const char *name, size_t index, struct path *path) {
    char element[48];
    size_t size = sluice_length(name);
    double ignored;
    enum sluice_kind kind = sluice_setting_number(name, size, &ignored);
    if (kind == SLUICE_MISSING) return kind;
    if (kind == SLUICE_ARRAY) {
        __builtin_memcpy(element, name, size);
        element[size++] = '.';
        size += (size_t)sluice_format_number((double)index, element + size, sizeof element - size);
        kind = sluice_setting_text(element, size, path->text, sizeof path->text, &path->size);
        if (kind == SLUICE_MISSING && index > 0) return kind;
        if (kind == SLUICE_STRING && path->size > 0 && path->size <= sizeof path->text) return kind;
    }
    sluice_refuse(name, "must be a list of one or more strings, each of 1 to 256 bytes");
    return SLUICE_NOT_JSON;
}

/* rule says what the bounds are. */
static inline bool read_whole(const char *name, uint32_t least, uint32_t most, const char *rule, uint32_t *whole) {
    double number;
    enum sluice_kind kind = sluice_setting_number(name, sluice_length(name), &number);
    if (kind == SLUICE_MISSING) return true;
    if (kind != SLUICE_NUMBER || number < least || number > most || number != (uint32_t)number) return sluice_refuse(name, rule);
    *whole = (uint32_t)number;
    return true;
}

static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* Returns the milliseconds in text such as "1m30s" or "1.5h", or -1. */
static inline double parse_duration(const char *text) {
    double total = 0;
    while (*text) {
        const char *start = text;
        while (is_digit(*text) || *text == '.') text++;
        double amount;
        if (sluice_parse_number(start, (size_t)(text - start), &amount) != 0) return -1;
        char unit = *text++;
        if (unit == 'm' && *text == 's') text++;
        else if (unit == 's') amount *= 1000;
        else if (unit == 'm') amount *= 60 * 1000;
        else if (unit == 'h') amount *= 60 * 60 * 1000;
        else return -1;
        total += amount;
    }
    return total;
}

static inline bool read_duration(const char *name, int64_t *milliseconds) {
    char text[32] = {0};
    size_t size;
    enum sluice_kind kind = sluice_setting_text(name, sluice_length(name), text, sizeof text - 1, &size);
    if (kind == SLUICE_MISSING) return true;
    double total = kind == SLUICE_STRING && size == sluice_length(text) ? parse_duration(text) : -1;
    if (total < 10 || total > 8760.0 * 60 * 60 * 1000) {
        return sluice_refuse(name, "must be a duration from \"10ms\" to \"8760h\", such as \"10s\" or \"1m30s\"");
    }
    *milliseconds = (int64_t)(total + 0.5);
    return true;
}

#endif
