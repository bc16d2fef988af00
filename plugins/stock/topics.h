/* State with one entry for each topic, and a sweep through it on ticks. */
#ifndef TOPICS_H
#define TOPICS_H

#include "sluice.h"

struct topic {
    char text[SLUICE_MAX_KEY];
    size_t size;
};

/* Reads the message's topic. If it cannot be a key, this gives the reason and returns false. */
static inline bool read_topic(struct topic *topic) {
    topic->size = sluice_topic(topic->text, sizeof topic->text);
    if (topic->size > sizeof topic->text) sluice_error("the topic is longer than 1024 bytes");
    return topic->size <= sizeof topic->text;
}

/* Drops what is known of the message's topic, and passes the message. */
static inline int32_t forget_topic(void) {
    static struct topic topic;
    topic.size = sluice_topic(topic.text, sizeof topic.text);
    if (topic.size <= sizeof topic.text) sluice_state_delete(topic.text, topic.size);
    return SLUICE_PASS;
}

/* Whether now is a period or more from then. Either direction counts, or a clock
 * that is set back by a year would silence a topic for a year. */
static inline bool elapsed(int64_t then, int64_t now, int64_t period) { return now - then >= period || then - now >= period; }

/* Asks for ticks often enough to notice the end of a period within a tenth of it, or 10 seconds. */
static inline void tick_within(int64_t period) {
    sluice_tick_every(period < 100 ? 10 : period > 100000 ? 10000 : (int32_t)(period / 10));
}

/* Visits the entries, as far as one call's fuel and output allow; the next sweep goes on from there.
 * visit returns how many bytes it emitted, in at most one message of at most 128 KiB. */
static inline int32_t sweep(int64_t now, size_t (*visit)(const struct topic *, int64_t now)) {
    enum { MOST_VISITS = 16384, MOST_BYTES = 768 << 10, DRAFT_BYTES = 64 };
    static struct topic last, next;
    size_t messages = 0, bytes = 0;
    for (size_t visits = 0; visits < MOST_VISITS && messages < SLUICE_MAX_EMITTED && bytes < MOST_BYTES; visits++) {
        int32_t size = sluice_state_next(last.text, last.size, next.text, sizeof next.text);
        last.size = size < 0 ? 0 : (size_t)size;
        if (size < 0) break;
        __builtin_memcpy(last.text, next.text, last.size);
        size_t emitted = visit(&last, now);
        if (emitted > 0) messages++, bytes += emitted + last.size + DRAFT_BYTES;
    }
    return SLUICE_READY;
}

/* Emits JSON that stands for other messages. It is the same whether a message or a tick sets it off. */
static inline void emit_summary(const struct topic *topic, const char *json, size_t size) {
    sluice_draft_clear();
    sluice_draft_topic(topic->text, topic->size);
    sluice_draft_flags(1, 0);
    sluice_draft_content_type(SLUICE_TEXT("application/json"));
    sluice_emit(json, (int32_t)size);
}

#endif
