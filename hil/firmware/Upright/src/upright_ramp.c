#include "upright_ramp.h"

#define FRACTION_BITS 14
#define ONE_LEVEL ((int32_t)1 << FRACTION_BITS)
/* With these two bounds, every sum fits in 32 bits. */
#define LONGEST_STEP_US 16384
#define MOST_COUNTS 1000
#define MEMORY_MS 8

static int32_t size_of(int32_t value)
{
    return value < 0 ? -value : value;
}

static int32_t bounded_us(uint32_t elapsed_us)
{
    return elapsed_us < LONGEST_STEP_US ? (int32_t)elapsed_us : LONGEST_STEP_US;
}

int16_t upright_ramp_level(const UprightRamp *ramp)
{
    return (int16_t)(ramp->sum >> FRACTION_BITS);
}

void upright_ramp_follow(UprightRamp *ramp, int16_t slope, uint32_t elapsed_us, uint16_t most)
{
    int32_t sum = ramp->sum + slope * bounded_us(elapsed_us);
    ramp->sum = upright_within(sum, (int32_t)most * ONE_LEVEL);
}

void upright_ramp_slow(UprightRamp *ramp, uint16_t slope, uint32_t elapsed_us)
{
    ramp->sum -= upright_within(ramp->sum, (int32_t)slope * bounded_us(elapsed_us));
}

void upright_ramp_clamp(UprightRamp *ramp, int32_t counts, uint16_t emf, uint16_t headroom)
{
    ramp->asked += upright_ramp_level(ramp) - ramp->asked / MEMORY_MS;
    ramp->seen += (int32_t)emf * upright_within(counts, MOST_COUNTS) - ramp->seen / MEMORY_MS;
    int32_t bound = size_of(ramp->seen) / MEMORY_MS + headroom;
    if (size_of(ramp->asked) / MEMORY_MS > bound && bound < UPRIGHT_FULL_SCALE)
        ramp->sum = upright_within(ramp->sum, bound * ONE_LEVEL);
}
