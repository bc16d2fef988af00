/* Logs its topic, and traps on an empty payload. Built with:
 * clang --target=wasm32 -nostdlib -Wl,--no-entry -I../../sdk/c -o noisy.wasm noisy.c */
#include "sluice.h"

__attribute__((noinline)) static void inspect(size_t size) {
    if (size == 0) __builtin_trap();
}

int32_t sluice_handle(size_t payload_size) {
    static char topic[64];
    sluice_log(SLUICE_LOG_WARN, topic, sluice_topic(topic, sizeof topic));
    inspect(payload_size);
    sluice_draft_property(SLUICE_TEXT("seen"), SLUICE_TEXT("\x1b[2J"));
    return sluice_resend();
}
