#include "upright_angle.h"

/* AS5600 data sheet v1-06, "Register Description". */
enum { WRITING = 0x36 << 1, READING = WRITING | 1 };
enum { CONF_HIGH = 0x07, STATUS = 0x0B }; /* RAW ANGLE's two bytes follow STATUS */
enum { FASTEST_FILTER = 0x03, WATCHDOG = 0x20, MAGNET_DETECTED = 0x20 };

/* This near either end of its track, a wiper may be on the end's pad or off it. */
#define END_MARGIN 1024U
/* Two readings this far apart are of a wiper that is leaving its track. */
#define MOST_SPREAD 512U
/* 48 rad/s, which no pole reaches. */
#define US_PER_PLACE 2

static void see(UprightAngle *angle, uint16_t place)
{
    bool forward = (uint16_t)(place - angle->place) < 0x8000U;
    if (angle->known && forward && place < angle->place)
        angle->turns++;
    if (angle->known && !forward && place > angle->place)
        angle->turns--;
    uint32_t within_turn = ((uint32_t)place * angle->counts_per_turn + 0x8000U) >> 16;
    angle->count = angle->turns * angle->counts_per_turn + within_turn;
    angle->place = place;
    angle->known = true;
    angle->blind = angle->failed = false;
}

/* The bus is driven by hand since the Wire library waits for a stuck one, on some boards for
 * 100 ms, with the motor unwatched. An AS5600 never stretches the clock, so nothing here waits. */
static bool pass_bit(const UprightBus *bus, bool high)
{
    bool level = bus->data(high);
    bus->clock(true);
    bus->clock(false);
    return level;
}

static uint8_t pass_byte(const UprightBus *bus, uint8_t sent)
{
    uint8_t seen = 0;
    for (uint8_t bit = 0x80; bit; bit >>= 1)
        if (pass_bit(bus, sent & bit))
            seen |= bit;
    return seen;
}

/* The echo tells a line that is stuck low from an acknowledgement. */
static bool send(const UprightBus *bus, uint8_t byte)
{
    return pass_byte(bus, byte) == byte && !pass_bit(bus, true);
}

static bool start(const UprightBus *bus, uint8_t address)
{
    /* A sensor that a reset or noise has left in mid-byte lets go within nine clocks. */
    for (uint8_t clocks = 0; clocks < 9 && !bus->data(true); clocks++) {
        bus->clock(true);
        bus->clock(false);
    }
    bus->clock(true);
    bus->data(false);
    bus->clock(false);
    return send(bus, address);
}

/* The clock rests low, as `start` expects it. */
static void stop(const UprightBus *bus)
{
    bus->data(false);
    bus->clock(true);
    bus->data(true);
    bus->clock(false);
}

static bool fetch(const UprightBus *bus, uint8_t from, uint8_t *bytes, uint8_t size)
{
    bool answered = start(bus, WRITING) && send(bus, from) && start(bus, READING);
    while (answered && size--) {
        *bytes++ = pass_byte(bus, 0xFF);
        pass_bit(bus, size == 0);
    }
    stop(bus);
    return answered;
}

/* The filter that it powers up with takes 2.2 ms to settle, and this one 0.29 ms. Its watchdog
 * would slow it further after a minute of good balancing. Nothing is burnt into the chip. */
static bool hasten(const UprightBus *bus)
{
    uint8_t conf = 0;
    bool done = fetch(bus, CONF_HIGH, &conf, 1) && start(bus, WRITING) && send(bus, CONF_HIGH) &&
                send(bus, (uint8_t)((conf | FASTEST_FILTER) & ~WATCHDOG));
    stop(bus);
    return done;
}

void upright_read_as5600(UprightAngle *angle, const UprightBus *bus)
{
    uint8_t bytes[4];
    /* A sensor that has failed may have lost its power, and its settings with it. */
    bool ready = (angle->known && !angle->failed) || hasten(bus);
    /* A bus that nobody drives gives ones. The fourth byte is the top of another 12-bit angle, and
     * so shows that the sensor was there to the end. */
    if (ready && fetch(bus, STATUS, bytes, 4) && bytes[0] & MAGNET_DETECTED && bytes[3] != 0xFF)
        see(angle, (uint16_t)((unsigned)bytes[1] << 12 | (unsigned)bytes[2] << 4));
    else
        angle->blind = angle->failed = true;
}

void upright_read_wiper(UprightAngle *angle, uint16_t first, uint16_t second, uint16_t track,
                        uint32_t now_us)
{
    uint16_t low = first < second ? first : second, high = first < second ? second : first;
    if (low >= END_MARGIN && high <= UINT16_MAX - END_MARGIN && high <= low + MOST_SPREAD) {
        see(angle, (uint16_t)(((uint32_t)low + high) / 2 * track >> 16));
        angle->seen_us = now_us;
        return;
    }
    /* A broken wire reads as the dead arc does, but need not break beside it. */
    uint32_t to_end = angle->place < track / 2 ? angle->place : (uint16_t)(track - angle->place);
    if (angle->known && !angle->blind)
        angle->failed = to_end > END_MARGIN + (now_us - angle->seen_us) / US_PER_PLACE;
    angle->blind = true;
}
