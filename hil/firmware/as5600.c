#include "as5600.h"

#include <string.h>

enum { OWN_ADDRESS = 0x36, STATUS = 0x0B, RAW_HIGH = 0x0C, RAW_LOW = 0x0D, MD = 0x20, ML = 0x10 };

static uint8_t next_read(As5600 *sensor)
{
    uint8_t at = sensor->pointer++;
    if (at == RAW_LOW && sensor->at_raw_angle)
        sensor->pointer = RAW_HIGH;
    if (at == STATUS)
        return sensor->trouble == NO_MAGNET ? ML : MD;
    if (at == RAW_HIGH)
        return (sensor->latched = sensor->raw_angle) >> 8;
    return at == RAW_LOW ? (uint8_t)sensor->latched : sensor->registers[at];
}

/* Returns whether to acknowledge the byte. */
static bool take(As5600 *sensor)
{
    uint8_t byte = sensor->byte;
    if (sensor->expects == ADDRESS) {
        sensor->expects = byte >> 1 != OWN_ADDRESS ? DEAF : byte & 1 ? READ : POINTER;
        return sensor->expects != DEAF;
    }
    if (sensor->expects == POINTER) {
        sensor->pointer = byte;
        sensor->at_raw_angle = byte == RAW_HIGH;
        sensor->expects = WRITTEN;
    } else if (sensor->expects == WRITTEN) {
        sensor->registers[sensor->pointer++] = byte;
    }
    return sensor->expects == WRITTEN;
}

static void on_rise(As5600 *sensor, bool data)
{
    if (sensor->clocks++ < 8)
        sensor->byte = sensor->byte << 1 | data;
    else if (sensor->expects == READ && data)
        sensor->expects = DEAF;
}

static void on_fall(As5600 *sensor)
{
    if (sensor->clocks == 8) {
        sensor->pulling = take(sensor);
        return;
    }
    if (sensor->clocks == 9) {
        sensor->clocks = 0;
        if (sensor->expects == READ)
            sensor->byte = next_read(sensor);
    }
    sensor->pulling = sensor->expects == READ && !(sensor->byte & 0x80);
}

bool as5600_follow(As5600 *sensor, bool clock, bool released)
{
    if (sensor->trouble == UNPLUGGED) {
        sensor->expects = DEAF;
        sensor->pulling = false;
        memset(sensor->registers, 0, sizeof sensor->registers);
    } else if (clock && sensor->clock) {
        if (!sensor->pulling) { /* a start or a stop */
            sensor->expects = released ? DEAF : ADDRESS;
            sensor->clocks = 0;
        }
    } else if (clock) {
        on_rise(sensor, released && !sensor->pulling);
    } else if (sensor->clock) {
        on_fall(sensor);
    }
    sensor->clock = clock;
    sensor->released = released;
    return released && !sensor->pulling && sensor->trouble != DATA_STUCK_LOW;
}
