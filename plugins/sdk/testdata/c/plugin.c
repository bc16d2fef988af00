/* A tour of the SDK. The guests in the other languages do the same. Its buffers fit the tests' samples. */
#include "sluice/sluice.h"

static char topic[256], name[128], text[1024];
static size_t prefix_size;

static void to(const char *rest, size_t size) {
    topic[prefix_size] = '/';
    __builtin_memcpy(topic + prefix_size + 1, rest, size);
    sluice_draft_topic(topic, prefix_size + 1 + size);
}

/* Writes before and then number at text + at, and returns where they end. */
static size_t append(size_t at, const char *before, double number) {
    while (*before) text[at++] = *before++;
    return at + sluice_format_number(number, text + at, sizeof text - at);
}

int32_t sluice_init(size_t settings_size) {
    static const char *const known[] = {"prefix", "window", NULL};
    double window = 1000;
    sluice_setting_text(SLUICE_TEXT("prefix"), topic, 64, &prefix_size);
    sluice_setting_number(SLUICE_TEXT("window"), &window);
    sluice_tick_every((int32_t)window);
    return sluice_check_settings(known);
}

static int32_t echo(size_t payload_size) {
    sluice_log(SLUICE_LOG_WARN, text, append(0, "echo at ", sluice_time()));
    int32_t size;
    for (uint32_t i = 0; (size = sluice_property_name(i, name, sizeof name)) >= 0; i++) {
        to(name, size);
        sluice_draft_clear();
        sluice_emit(text, sluice_property(name, size, text, sizeof text));
    }
    to(SLUICE_TEXT("whole"));
    sluice_emit(text, sluice_payload(0, text, sizeof text));
    to(SLUICE_TEXT("tail"));
    size_t offset = payload_size > 3 ? payload_size - 3 : 0;
    sluice_emit(text, sluice_payload(offset, text, 8) - offset);
    to(SLUICE_TEXT("copy"));
    sluice_draft_property(SLUICE_TEXT("by"), SLUICE_TEXT("tour"));
    sluice_draft_property(SLUICE_TEXT("unit"), NULL, -1);
    sluice_draft_content_type(SLUICE_TEXT("text/plain"));
    sluice_draft_flags(0, !sluice_retained());
    return sluice_resend();
}

static int32_t total(size_t room_size) {
    int32_t sum = 0;
    sluice_state_get(name, room_size, &sum, sizeof sum);
    return sum;
}

int32_t sluice_handle(size_t payload_size) {
    sluice_topic(text, sizeof text);
    if (text[0] == 'c' && text[1] == 'r') {
        sluice_error("as asked");
        __builtin_trap();
    }
    if (text[0] == 'e') return echo(payload_size);
    __auto_type number_at = text[0] == 'j' ? sluice_json_number : sluice_cbor_number;
    __auto_type text_at = text[0] == 'j' ? sluice_json_text : sluice_cbor_text;
    size_t size;
    double n, ok = 0;
    if (text_at(SLUICE_TEXT("room"), name, sizeof name, &size) != SLUICE_STRING) return sluice_error("no room");
    if (number_at(SLUICE_TEXT("n"), &n) != SLUICE_NUMBER) return sluice_error("n is not a number");
    number_at(SLUICE_TEXT("ok"), &ok);
    int32_t sum = total(size) + (int32_t)n;
    if (sluice_state_set(name, size, &sum, sizeof sum)) return SLUICE_ERROR;
    return ok ? SLUICE_PASS : SLUICE_DROP;
}

int32_t sluice_tick(int64_t now) {
    for (int32_t size; (size = sluice_state_next(NULL, 0, name, sizeof name)) >= 0;) {
        to(name, size);
        sluice_emit(text, append(append(0, "", total(size)), " at ", now));
        sluice_state_delete(name, size);
    }
    return SLUICE_READY;
}
