#include "upright_frame.h"

/* What the CRC of any payload followed by its own CRC comes to. */
#define CRC_RESIDUE 0x2144DF1CUL

static uint32_t crc32(const uint8_t *bytes, uint8_t size)
{
    /* Four bits at a time: a table for whole bytes would take half of an ATmega328P's memory. */
    static const uint32_t table[16] = {
        0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC, 0x76DC4190, 0x6B6B51F4,
        0x4DB26158, 0x5005713C, 0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C,
        0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C,
    };
    uint32_t crc = 0xFFFFFFFFUL;
    while (size--) {
        crc ^= *bytes++;
        crc = (crc >> 4) ^ table[crc & 15];
        crc = (crc >> 4) ^ table[crc & 15];
    }
    return ~crc;
}

int8_t upright_deframe(UprightDeframer *deframer, uint8_t byte)
{
    uint8_t *bytes = deframer->bytes;
    uint8_t size = deframer->size;
    if (byte) {
        if (size < UPRIGHT_MAX_FRAME)
            bytes[size] = byte;
        if (size <= UPRIGHT_MAX_FRAME)
            deframer->size++;
        return 0;
    }
    deframer->size = 0;
    if (size == 0)
        return 0;
    if (size > UPRIGHT_MAX_FRAME)
        return -1;

    /* Each COBS code stands for a zero, and says how far on the next code is. */
    uint16_t code_at = bytes[0];
    for (uint8_t at = 1; at < size; at++) {
        bytes[at - 1] = at == code_at ? 0 : bytes[at];
        if (at == code_at)
            code_at += bytes[at];
    }
    uint8_t decoded = size - 1;
    if (code_at != size || decoded <= UPRIGHT_CRC_BYTES || crc32(bytes, decoded) != CRC_RESIDUE)
        return -1;
    return (int8_t)(decoded - UPRIGHT_CRC_BYTES);
}

uint8_t upright_frame(uint8_t *buffer, uint8_t size)
{
    uint32_t crc = crc32(buffer + UPRIGHT_PAYLOAD_AT, size);
    uint8_t end = UPRIGHT_PAYLOAD_AT + size;
    for (uint8_t count = 0; count < UPRIGHT_CRC_BYTES; count++, crc >>= 8)
        buffer[end++] = (uint8_t)crc;
    buffer[0] = buffer[end] = 0;

    uint8_t code_at = 1;
    for (uint8_t at = UPRIGHT_PAYLOAD_AT; at <= end; at++) {
        if (buffer[at] == 0) {
            buffer[code_at] = at - code_at;
            code_at = at;
        }
    }
    return end + 1;
}
