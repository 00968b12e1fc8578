/* A simulated AS5600 on its two wires, after data sheet v1-06, "I²C Interface". */
#include <stdbool.h>
#include <stdint.h>

enum { NO_TROUBLE, UNPLUGGED, NO_MAGNET, DATA_STUCK_LOW };

typedef struct {
    int trouble;
    uint16_t raw_angle, latched;
    uint8_t registers[256];
    bool clock, released; /* as the master last left its lines */
    bool pulling, at_raw_angle;
    enum { DEAF, ADDRESS, POINTER, WRITTEN, READ } expects;
    uint8_t clocks, byte, pointer;
} As5600;

/* Takes the master's two lines whenever one changes, and returns the level of SDA. */
bool as5600_follow(As5600 *sensor, bool clock, bool released);
