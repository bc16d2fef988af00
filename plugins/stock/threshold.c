/* threshold passes a JSON message whose numeric field is above or below a bound. */
#include "sluice.h"

static char field[SLUICE_MAX_PATH];
static size_t field_size;

static double above, below;
static bool has_above, has_below;
/* How many bounds a reading must meet: two for a band. A sum takes the interpreter fewer steps than branches. */
static int needed;

static bool read_bound(const char *name, size_t size, double *bound, bool *present) {
    enum sluice_kind kind = sluice_setting_number(name, size, bound);
    *present = kind == SLUICE_NUMBER;
    if (*present || kind == SLUICE_MISSING) return true;
    sluice_error("\"");
    sluice_fail(name, size);
    sluice_error("\" must be a number");
    return false;
}

int32_t sluice_init(size_t settings_size) {
    (void)settings_size;
    static const char *const known[] = {"field", "above", "below", NULL};
    if (sluice_check_settings(known) != SLUICE_READY) return SLUICE_ERROR;

    enum sluice_kind kind = sluice_setting_text(SLUICE_TEXT("field"), field, sizeof field, &field_size);
    if (kind == SLUICE_MISSING) return sluice_error("\"field\" is required: the path of a number, such as \"air.co2\"");
    if (kind != SLUICE_STRING) return sluice_error("\"field\" must be a string");
    if (field_size == 0 || field_size > sizeof field) return sluice_error("\"field\" must have 1 to 256 bytes");

    if (!read_bound(SLUICE_TEXT("above"), &above, &has_above)) return SLUICE_ERROR;
    if (!read_bound(SLUICE_TEXT("below"), &below, &has_below)) return SLUICE_ERROR;
    if (!has_above && !has_below) return sluice_error("\"above\", \"below\" or both are required");
    if (has_above && has_below && above == below) return sluice_error("\"above\" and \"below\" must differ");
    /* No reading compares with NaN, so a bound that is left out is never met. */
    if (!has_above) above = __builtin_nan("");
    if (!has_below) below = __builtin_nan("");
    needed = above < below ? 2 : 1;
    return SLUICE_READY;
}

/* Kept out of line: the interpreter pays for every local of sluice_handle on every message. */
__attribute__((noinline)) static int32_t no_reading(enum sluice_kind kind, size_t payload_size) {
    if (sluice_is_deletion(payload_size)) return SLUICE_PASS;
    return sluice_not_a_number(field, field_size, kind);
}

int32_t sluice_handle(size_t payload_size) {
    static double reading;
    enum sluice_kind kind = sluice_json_number(field, field_size, &reading);
    if (kind != SLUICE_NUMBER) return kind == SLUICE_MISSING ? SLUICE_DROP : no_reading(kind, payload_size);

    return (reading > above) + (reading < below) >= needed ? SLUICE_PASS : SLUICE_DROP;
}
