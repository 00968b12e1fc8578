/* Absolute angle sensors, turned into counts that run on from turn to turn as an encoder's do. */
#ifndef UPRIGHT_ANGLE_H
#define UPRIGHT_ANGLE_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Set `counts_per_turn`, and start the rest at zero. A place is in 65536ths of a turn. */
typedef struct {
    uint16_t counts_per_turn;
    uint32_t count;    /* at the last good read */
    bool blind;        /* the last read gave no angle */
    bool failed;       /* and the dead arc does not explain that */
    bool known;        /* there has been a good read */
    uint16_t place;    /* at the last good read */
    uint32_t turns, seen_us;
} UprightAngle;

/* An I2C bus on two plain pins. Each function lets its line rise or pulls it low, and waits for a
 * microsecond or more after a change. `data` returns the level that the line then has. */
typedef struct {
    void (*clock)(bool high);
    bool (*data)(bool high);
} UprightBus;

/* Takes a bounded time whatever the bus does. */
void upright_read_as5600(UprightAngle *angle, const UprightBus *bus);

/* `first` and `second` are two readings in a row, in 65536ths of the potentiometer's supply. Its
 * track spans `track` places, and a resistor takes the wiper to 0 V beyond them. */
void upright_read_wiper(UprightAngle *angle, uint16_t first, uint16_t second, uint16_t track,
                        uint32_t now_us);

#ifdef __cplusplus
}
#endif
#endif
