/* deadband passes a reading that has moved from the last one passed on its topic, or is due as a heartbeat. */
#include "settings.h"
#include "topics.h"

static struct path field;
static double delta;
static int64_t heartbeat; /* 0 for none */

/* A topic's entry. Only what passes is recorded, so a slow drift is reported too. */
struct report {
    double value;
    int64_t time;
};

int32_t sluice_init(size_t settings_size) {
    (void)settings_size;
    static const char *const known[] = {"field", "delta", "heartbeat", NULL};
    if (sluice_check_settings(known) != SLUICE_READY) return SLUICE_ERROR;
    if (!has_setting("field")) return sluice_error("\"field\" is required: the path of a number, such as \"air.co2\"");
    if (!read_path("field", &field) || !sluice_optional_number("delta", &delta) || !read_duration("heartbeat", &heartbeat)) {
        return SLUICE_ERROR;
    }
    if (delta < 0) return sluice_error("\"delta\" must not be negative");
    if (heartbeat) tick_within(heartbeat);
    return SLUICE_READY;
}

/* Whether the topic has a report that still holds readings back. */
static bool recall(const struct topic *topic, int64_t now, struct report *last) {
    return sluice_state_get(topic->text, topic->size, last, sizeof *last) == sizeof *last &&
           !(heartbeat && elapsed(last->time, now, heartbeat));
}

int32_t sluice_handle(size_t payload_size) {
    if (sluice_is_deletion(payload_size)) return forget_topic();

    struct report last, reading = {.time = sluice_time()};
    enum sluice_kind kind = sluice_json_number(field.text, field.size, &reading.value);
    if (kind == SLUICE_MISSING) return SLUICE_PASS;
    if ((kind != SLUICE_NUMBER && kind != SLUICE_BOOL) || !__builtin_isfinite(reading.value)) {
        return sluice_not_a_number(field.text, field.size, kind);
    }

    static struct topic topic;
    if (!read_topic(&topic)) return SLUICE_ERROR;
    if (recall(&topic, reading.time, &last) && __builtin_fabs(reading.value - last.value) <= delta) return SLUICE_DROP;
    return sluice_state_set(topic.text, topic.size, &reading, sizeof reading) == SLUICE_READY ? SLUICE_PASS : SLUICE_ERROR;
}

/* Topics that have gone quiet must not fill the state. */
static size_t forget_if_stale(const struct topic *topic, int64_t now) {
    struct report last;
    if (!recall(topic, now, &last)) sluice_state_delete(topic->text, topic->size);
    return 0;
}

int32_t sluice_tick(int64_t now) { return sweep(now, forget_if_stale); }
