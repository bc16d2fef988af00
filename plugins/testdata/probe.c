/* A guest that reports, as its error, what the ABI showed it. The topic's first letter chooses what. */
#include "sluice.h"

static char input[1024];
static int buffer_requests;

void *sluice_buffer(size_t size) {
    buffer_requests++;
    if (size == 2000) return (void *)0xfffffff0;
    return size <= sizeof input ? input : NULL;
}

static char settings[64];
static size_t settings_size;

int32_t sluice_init(size_t size) {
    settings_size = size < sizeof settings ? size : sizeof settings;
    __builtin_memcpy(settings, input, settings_size);
    return SLUICE_READY;
}

static int32_t say_number(int64_t n) {
    if (n < 0) sluice_error("-"), n = -n;
    if (n > 9) say_number(n / 10);
    sluice_fail(&"0123456789"[n % 10], 1);
    return SLUICE_ERROR;
}

int32_t sluice_handle(size_t size) {
    char topic[32], text[8];
    size_t topic_size = sluice_topic(topic, sizeof topic), text_size;
    double number = -1;
    switch (topic[0]) {
    case 't':
        sluice_fail(topic, topic_size < sizeof topic ? topic_size : sizeof topic);
        sluice_error(" ");
        return say_number(topic_size);
    case 'w':
        return say_number(sluice_time());
    case 'p':
        sluice_fail(input, size);
        return SLUICE_ERROR;
    case 'b':
        return say_number(buffer_requests);
    case 's':
        sluice_fail(settings, settings_size);
        return SLUICE_ERROR;
    case 'j':
        say_number(sluice_json_text(topic + 1, topic_size - 1, text, sizeof text, &text_size));
        sluice_error(" ");
        sluice_fail(text, text_size < sizeof text ? text_size : sizeof text);
        sluice_error(" ");
        say_number(text_size);
        sluice_error(" ");
        sluice_json_number(topic + 1, topic_size - 1, &number);
        return say_number((int64_t)number);
    case 'l':
        sluice_log(topic[1] - '0', input, size);
        return SLUICE_PASS;
    case 'r':
        return topic[1] - '1';
    default:
        sluice_error("forgotten, since this call succeeds");
        return SLUICE_DROP;
    }
}
