/* batch gathers messages into a JSON array, and sends it when it is long, large or old enough. */
enum { MAX_BYTES = 60 << 10 };
#define OUTPUT_CAPACITY MAX_BYTES
#include "output.h"
#include "settings.h"
#include "topics.h"

static struct topic destination; /* empty: each topic has a batch of its own */
static uint32_t most_readings = 100, most_bytes = 32 << 10;
static int64_t interval = 10 * 1000;

/* The entry of the topic that the batch will go to. json is an array without its closing bracket. */
static struct batch {
    int64_t opened;
    uint32_t readings, size;
    char json[MAX_BYTES];
} batch;

enum { EMPTY_BATCH = offsetof(struct batch, json) };

static bool read_destination(void) {
    struct topic *t = &destination;
    enum sluice_kind kind = sluice_setting_text(SLUICE_TEXT("topic"), t->text, sizeof t->text, &t->size);
    if (kind == SLUICE_MISSING) return true;
    bool valid = kind == SLUICE_STRING && t->size > 0 && t->size <= sizeof t->text;
    for (size_t i = 0; valid && i < t->size; i++) valid = t->text[i] != '+' && t->text[i] != '#' && (uint8_t)t->text[i] >= ' ';
    return valid || sluice_refuse("topic", "must be a topic of 1 to 1024 bytes, without wildcards");
}

int32_t sluice_init(size_t settings_size) {
    (void)settings_size;
    static const char *const known[] = {"topic", "count", "bytes", "interval", NULL};
    if (sluice_check_settings(known) != SLUICE_READY || !read_destination() || !read_duration("interval", &interval) ||
        !read_whole("count", 1, 10000, "must be a whole number from 1 to 10000", &most_readings) ||
        !read_whole("bytes", 64, MAX_BYTES, "must be a whole number from 64 to 61440", &most_bytes)) {
        return SLUICE_ERROR;
    }
    tick_within(interval);
    return SLUICE_READY;
}

static void put_base64(const uint8_t *bytes, size_t size) {
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < size; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++) group = group << 8 | (at + i < size ? bytes[at + i] : 0);
        for (size_t i = 0; i < 4; i++) put_byte(at + i <= size ? (uint8_t)alphabet[group >> (18 - 6 * i) & 63] : '=');
    }
}

/* Writes the message as an element of the array. Returns false if no batch could hold it. */
static bool put_reading(const struct topic *topic, int64_t time, size_t size) {
    static char payload[MAX_BYTES];
    if (size > sizeof payload) return false;
    sluice_payload(0, payload, size);

    start_output();
    put(SLUICE_TEXT("{\"topic\":")), put_quoted(topic->text, topic->size);
    put(SLUICE_TEXT(",\"time\":")), put_number((double)time);
    double ignored;
    if (!is_utf8(payload, size)) {
        put(SLUICE_TEXT(",\"base64\":\"")), put_base64((const uint8_t *)payload, size), put_byte('"');
    } else if (sluice_json_number("", 0, &ignored) > SLUICE_MISSING) {
        put(SLUICE_TEXT(",\"payload\":")), put(payload, size);
    } else {
        put(SLUICE_TEXT(",\"text\":")), put_quoted(payload, size);
    }
    put_byte('}');
    return !output_full && output_size + 2 <= most_bytes;
}

/* Loads as much of an entry as capacity says. What another module left under the topic's name is an empty batch. */
static void load(const struct topic *topic, size_t capacity) {
    int32_t size = sluice_state_get(topic->text, topic->size, &batch, capacity);
    if (size <= EMPTY_BATCH || batch.size >= MAX_BYTES || (size_t)size != EMPTY_BATCH + batch.size) batch.readings = batch.size = 0;
}

/* Empties the batch, and returns the size of what it sent. */
static size_t send(const struct topic *topic) {
    size_t size = batch.size;
    if (size > 0) {
        batch.json[size++] = ']';
        emit_summary(topic, batch.json, size);
    }
    sluice_state_delete(topic->text, topic->size);
    batch.readings = batch.size = 0;
    return size;
}

int32_t sluice_handle(size_t payload_size) {
    if (sluice_is_deletion(payload_size)) return SLUICE_PASS;
    static struct topic source;
    int64_t now = sluice_time();
    if (!read_topic(&source)) return SLUICE_ERROR;
    if (!put_reading(&source, now, payload_size)) return sluice_error("the message is too large for a batch: see \"bytes\"");

    const struct topic *topic = destination.size ? &destination : &source;
    load(topic, sizeof batch);
    if (batch.size && (batch.size + output_size + 2 > most_bytes || elapsed(batch.opened, now, interval))) send(topic);
    if (!batch.size) batch.opened = now;
    batch.json[batch.size++] = batch.readings++ ? ',' : '[';
    __builtin_memcpy(batch.json + batch.size, output, output_size);
    batch.size += output_size;

    /* One that the state has no room for goes early. */
    if (batch.readings >= most_readings || sluice_state_set(topic->text, topic->size, &batch, EMPTY_BATCH + batch.size) != SLUICE_READY) {
        send(topic);
    }
    return SLUICE_DROP;
}

static size_t send_if_old(const struct topic *topic, int64_t now) {
    load(topic, EMPTY_BATCH);
    if (batch.size && !elapsed(batch.opened, now, interval)) return 0;
    load(topic, sizeof batch);
    return send(topic);
}

int32_t sluice_tick(int64_t now) { return sweep(now, send_if_old); }
