#include "sluice/sluice.h"

static double minimum = 2800;

int32_t sluice_init(size_t settings_size) {
    static const char *const known[] = {"minimum", NULL};
    enum sluice_kind kind = sluice_setting_number(SLUICE_TEXT("minimum"), &minimum);
    if (kind != SLUICE_NUMBER && kind != SLUICE_MISSING) return sluice_error("minimum is not a number");
    return sluice_check_settings(known);
}

int32_t sluice_handle(size_t payload_size) {
    double millivolts;
    enum sluice_kind kind = sluice_json_number(SLUICE_TEXT("battery_mv"), &millivolts);
    if (kind == SLUICE_MISSING) return SLUICE_DROP;
    if (kind != SLUICE_NUMBER) return sluice_error("battery_mv is not a number");
    return millivolts < minimum ? SLUICE_PASS : SLUICE_DROP;
}
