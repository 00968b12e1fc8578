/* Frames on the wire: a payload and its CRC-32, COBS-encoded, between two zero bytes. */
#ifndef UPRIGHT_FRAME_H
#define UPRIGHT_FRAME_H

#include <stdint.h>

#define UPRIGHT_MAX_FRAME 48
#define UPRIGHT_CRC_BYTES 4
/* A payload starts this far into the buffer that becomes its frame. */
#define UPRIGHT_PAYLOAD_AT 2

typedef struct {
    uint8_t bytes[UPRIGHT_MAX_FRAME];
    uint8_t size; /* one more than fits marks a frame that is too long */
} UprightDeframer;

/* Take one byte. Returns the size of the intact payload that `bytes` now holds, 0 if no frame has
 * ended, or -1 for a damaged frame. */
int8_t upright_deframe(UprightDeframer *deframer, uint8_t byte);

/* Turn the `size` bytes at buffer + UPRIGHT_PAYLOAD_AT into a frame, in place. Returns its size,
 * which is seven more. */
uint8_t upright_frame(uint8_t *buffer, uint8_t size);

#endif
