/* The level that a ramped command moves: a stepper's rate, or a gearmotor's share of the supply.
 * "Ramps" in docs/serial-protocol.md is its specification. */
#ifndef UPRIGHT_RAMP_H
#define UPRIGHT_RAMP_H

#include <stdbool.h>
#include <stdint.h>

#define UPRIGHT_FULL_SCALE 32767

typedef struct {
    int32_t sum;         /* the level, with 14 more bits */
    int32_t asked, seen; /* eight times the recent level, and eight times the recent back-EMF */
} UprightRamp;

int16_t upright_ramp_level(const UprightRamp *ramp);

/* Follow a command for this long, up to a level of `most`. */
void upright_ramp_follow(UprightRamp *ramp, int16_t slope, uint32_t elapsed_us, uint16_t most);

/* Head for rest for this long, and no further. */
void upright_ramp_slow(UprightRamp *ramp, uint16_t slope, uint32_t elapsed_us);

/* Keep a DC motor's level within `headroom` of its back-EMF. Call once a millisecond, with the
 * counts by which the cart has moved since the last call. */
void upright_ramp_clamp(UprightRamp *ramp, int32_t counts, uint16_t emf, uint16_t headroom);

static inline int32_t upright_within(int32_t value, int32_t limit)
{
    return value > limit ? limit : value < -limit ? -limit : value;
}

#endif
