/* The portable core of a rig's firmware: protocol, clamps, travel limit, watchdog and latch.
 * docs/serial-protocol.md is its specification. It needs no heap, no floats and no library. */
#ifndef UPRIGHT_CORE_H
#define UPRIGHT_CORE_H

#include <stdbool.h>
#include <stdint.h>

#include "upright_ramp.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    uint32_t cart, pole;           /* counts; unsigned, so that they may wrap */
    uint32_t cart_zero, pole_zero; /* the counts at centre and upright, if `referenced` */
    bool referenced;               /* the rig knows its zero */
    bool held;                     /* by a simulated hand; never set this on hardware */
    bool estop_open, switch_open;
    bool blind;                    /* `pole` is the last good count, and not a measurement */
    bool sensor_failed;
} UprightInputs;

typedef struct {
    uint16_t max_drive; /* no host can give a DC motor more */
    uint32_t edge_rate; /* the most a second that the board counts on each encoder */
    uint32_t step_rate; /* the most a second that it makes, up to 131071; 0 for a DC motor */
    /* May be null. Called at each Poll, to update `pole`, `blind` and `sensor_failed` from a sensor
     * that is too slow for upright_read. That must then go on giving the same. */
    void (*sample)(UprightInputs *inputs);
} UprightBoard;

/* The five functions that a board provides. */
uint32_t upright_now_us(void);
void upright_read(UprightInputs *inputs);
void upright_drive(int16_t value); /* a share of the supply, or of a stepper's `step_rate` */
void upright_short(void);
void upright_send(const uint8_t *frame, uint8_t size); /* whole or not at all; never waits */

/* Call once. */
void upright_start(const UprightBoard *board);

/* Call with each byte from the host; not from an interrupt. */
void upright_receive(uint8_t byte);

/* Call at least once a millisecond. Returns the microseconds left until the watchdog fires. */
uint32_t upright_watch(void);

#ifdef __cplusplus
}
#endif
#endif
