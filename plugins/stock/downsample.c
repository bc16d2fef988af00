/* downsample passes, on each topic, one message in every interval or one in every so many. */
#include "settings.h"
#include "topics.h"

/* One of the two is 0. */
static int64_t interval;
static uint32_t every;

/* A topic's entry. */
struct turn {
    int64_t time; /* of the last message passed */
    int64_t seen; /* messages from that one on, when counting */
};

int32_t sluice_init(size_t settings_size) {
    (void)settings_size;
    static const char *const known[] = {"interval", "every", NULL};
    if (sluice_check_settings(known) != SLUICE_READY || !read_duration("interval", &interval) ||
        !read_whole("every", 1, 1000000000, "must be a whole number from 1 to 1000000000", &every)) {
        return SLUICE_ERROR;
    }
    if (!interval == !every) return sluice_error("either \"interval\" or \"every\" is required, and not both");
    if (interval) tick_within(interval);
    return SLUICE_READY;
}

/* Whether the topic has to wait for its next turn. */
static bool waiting(const struct topic *topic, int64_t now, struct turn *turn) {
    if (sluice_state_get(topic->text, topic->size, turn, sizeof *turn) != sizeof *turn) return false;
    return every ? turn->seen < every : !elapsed(turn->time, now, interval);
}

int32_t sluice_handle(size_t payload_size) {
    if (sluice_is_deletion(payload_size)) return forget_topic();
    static struct topic topic;
    if (!read_topic(&topic)) return SLUICE_ERROR;

    struct turn turn;
    int64_t now = sluice_time();
    bool wait = waiting(&topic, now, &turn);
    if (wait && interval) return SLUICE_DROP;
    if (wait) turn.seen++;
    else turn = (struct turn){now, 1};
    if (sluice_state_set(topic.text, topic.size, &turn, sizeof turn) != SLUICE_READY) return SLUICE_ERROR;
    return wait ? SLUICE_DROP : SLUICE_PASS;
}

/* Topics that have gone quiet must not fill the state. */
static size_t forget_if_stale(const struct topic *topic, int64_t now) {
    struct turn turn;
    if (!waiting(topic, now, &turn)) sluice_state_delete(topic->text, topic->size);
    return 0;
}

int32_t sluice_tick(int64_t now) { return sweep(now, forget_if_stale); }
