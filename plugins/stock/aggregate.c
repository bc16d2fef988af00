/* aggregate replaces each topic's readings with their min, max, mean, sum and count for each window of time.
 *
 * A topic has one open window. A reading from any other, later or earlier, closes it and opens its own.
 * So every reading is in exactly one summary, whatever the clock does. */
#define OUTPUT_CAPACITY (112 << 10) /* A full window whose names are all escapes still fits. */
#include "output.h"
#include "settings.h"
#include "topics.h"

enum { MAX_FIELDS = 32 };

static struct path fields[MAX_FIELDS + 1];
static size_t field_count;
static int64_t length;

/* It carries its name, so that an open window still means the same after a reload with other settings. */
struct series {
    double min, max, sum, count;
    uint32_t name_size;
    char name[];
};

/* A topic's entry. Only the first window_size bytes are stored. */
static struct window {
    int64_t start, end;
    char series[10 << 10];
} window;
static size_t window_size;

enum { EMPTY_WINDOW = offsetof(struct window, series) };

static struct series *series_at(size_t offset) { return (struct series *)((char *)&window + offset); }
static size_t series_size(size_t name_size) { return (offsetof(struct series, name) + name_size + 7) & ~(size_t)7; }

static bool read_fields(void) {
    if (has_setting("field") == has_setting("fields")) {
        return sluice_error("either \"field\" or \"fields\" is required, and not both"), false;
    }
    if (has_setting("field")) return read_path("field", &fields[field_count++]);
    enum sluice_kind kind;
    while ((kind = read_listed_path("fields", field_count, &fields[field_count])) == SLUICE_STRING) {
        if (++field_count > MAX_FIELDS) return sluice_refuse("fields", "may have at most 32 paths");
    }
    return kind == SLUICE_MISSING;
}

int32_t sluice_init(size_t settings_size) {
    (void)settings_size;
    static const char *const known[] = {"field", "fields", "window", NULL};
    if (sluice_check_settings(known) != SLUICE_READY || !read_fields() || !read_duration("window", &length)) return SLUICE_ERROR;
    if (!length) return sluice_error("\"window\" is required: a duration such as \"10s\"");
    for (const struct path *f = fields; f < fields + field_count; f++) {
        if (same(f->text, f->size, SLUICE_TEXT("start")) || same(f->text, f->size, SLUICE_TEXT("end"))) {
            return sluice_error("a summary has its own \"start\" and \"end\": rename the field first, with pick");
        }
        for (const struct path *other = fields; other < f; other++) {
            if (same(f->text, f->size, other->text, other->size)) return sluice_error("\"fields\" has a path twice");
        }
    }
    tick_within(length);
    return SLUICE_READY;
}

/* Returns false if the topic has no open window. What another module left under its name is not one. */
static bool load_window(const struct topic *topic) {
    int32_t size = sluice_state_get(topic->text, topic->size, &window, sizeof window);
    if (size <= EMPTY_WINDOW || (size_t)size > sizeof window) return false;
    size_t at = EMPTY_WINDOW;
    window_size = (size_t)size;
    while (at + series_size(0) <= window_size && series_at(at)->name_size <= SLUICE_MAX_PATH) {
        at += series_size(series_at(at)->name_size);
    }
    return at == window_size;
}

static void emit_window(const struct topic *topic) {
    start_output();
    put(SLUICE_TEXT("{\"start\":")), put_number((double)window.start);
    put(SLUICE_TEXT(",\"end\":")), put_number((double)window.end);
    for (size_t at = EMPTY_WINDOW; at < window_size; at += series_size(series_at(at)->name_size)) {
        const struct series *s = series_at(at);
        put_byte(',');
        if (s->name_size) put_quoted(s->name, s->name_size);
        else put(SLUICE_TEXT("\"value\""));
        put(SLUICE_TEXT(":{\"min\":")), put_number(s->min);
        put(SLUICE_TEXT(",\"max\":")), put_number(s->max);
        put(SLUICE_TEXT(",\"mean\":")), put_number(s->sum / s->count);
        put(SLUICE_TEXT(",\"sum\":")), put_number(s->sum);
        put(SLUICE_TEXT(",\"count\":")), put_number(s->count);
        put_byte('}');
    }
    put_byte('}');
    emit_summary(topic, output, output_size);
}

/* Makes window the one that the message belongs to. */
static void enter_window(const struct topic *topic) {
    int64_t now = sluice_time(), start = now - (now % length + length) % length;
    if (load_window(topic)) {
        if (window.start == start && window.end == start + length) return;
        emit_window(topic);
    }
    window.start = start, window.end = start + length, window_size = EMPTY_WINDOW;
}

static int32_t add(const struct path *field, double reading) {
    size_t at = EMPTY_WINDOW;
    while (at < window_size && !same(series_at(at)->name, series_at(at)->name_size, field->text, field->size)) {
        at += series_size(series_at(at)->name_size);
    }
    struct series *s = series_at(at);
    if (at == window_size) {
        if ((window_size += series_size(field->size)) > sizeof window) return sluice_error("the open window has too many fields");
        __builtin_memset(s, 0, series_size(field->size));
        s->min = s->max = reading, s->name_size = field->size;
        __builtin_memcpy(s->name, field->text, field->size);
    }
    if (reading < s->min) s->min = reading;
    if (reading > s->max) s->max = reading;
    s->sum += reading, s->count++;
    return __builtin_isfinite(s->sum) ? SLUICE_READY : sluice_error("the window's sum is out of range");
}

int32_t sluice_handle(size_t payload_size) {
    if (sluice_is_deletion(payload_size)) return SLUICE_PASS;
    static struct topic topic;
    bool counted = false;
    for (const struct path *field = fields; field < fields + field_count; field++) {
        double reading;
        enum sluice_kind kind = sluice_json_number(field->text, field->size, &reading);
        if (kind == SLUICE_MISSING) continue;
        if (kind != SLUICE_NUMBER || !__builtin_isfinite(reading)) return sluice_not_a_number(field->text, field->size, kind);
        if (!counted) {
            if (!read_topic(&topic)) return SLUICE_ERROR;
            enter_window(&topic);
            counted = true;
        }
        if (add(field, reading) != SLUICE_READY) return SLUICE_ERROR;
    }
    if (!counted) return SLUICE_PASS;
    return sluice_state_set(topic.text, topic.size, &window, window_size) == SLUICE_READY ? SLUICE_DROP : SLUICE_ERROR;
}

static size_t close_if_over(const struct topic *topic, int64_t now) {
    start_output();
    if (load_window(topic)) {
        /* A window far ahead of the clock is from before the clock was set back, and would wait too long. */
        if (now < window.end && window.start - now < length) return 0;
        emit_window(topic);
    }
    sluice_state_delete(topic->text, topic->size);
    return output_size;
}

int32_t sluice_tick(int64_t now) { return sweep(now, close_if_over); }
