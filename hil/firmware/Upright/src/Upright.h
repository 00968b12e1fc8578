// What every Arduino sketch for upright has in common. Include it from one file only.
// The sketch provides upright_read, upright_drive and upright_short: see upright_core.h.
#ifndef UPRIGHT_H
#define UPRIGHT_H

#include <Arduino.h>

#include "upright_angle.h"
#include "upright_chip.h"
#include "upright_core.h"

// Inside an interrupt's handler, a call would be slow and might leave the RAM.
#define UPRIGHT_INLINE static inline __attribute__((always_inline))

// A rig that knows where its cart is at boot would also set `referenced` and the zeros here.
volatile UprightInputs upright_sensed;

// A quadrature pair, from Gray code in the lowest two bits to its place in the cycle of four.
UPRIGHT_INLINE uint8_t upright_phase(uint8_t pins) { return (pins & 3) ^ (pins >> 1 & 1); }

// Returns false if both pins have changed, which means that an edge was missed.
UPRIGHT_INLINE bool upright_count(volatile uint32_t &total, uint8_t &last, uint8_t pins) {
  uint8_t phase = upright_phase(pins), step = (phase - last) & 3;
  last = phase;
  if (step == 1) total = total + 1;
  if (step == 3) total = total - 1;
  return step != 2;
}

inline void upright_copy_sensed(UprightInputs *inputs) {
  memcpy(inputs, const_cast<UprightInputs *>(&upright_sensed), sizeof *inputs);
  // Only the counters need interrupts held off, and edges are lost if that lasts long.
  noInterrupts();
  inputs->cart = upright_sensed.cart;
  inputs->pole = upright_sensed.pole;
  interrupts();
}

uint32_t upright_now_us() { return micros(); }

void upright_send(const uint8_t *frame, uint8_t size) {
  if (Serial.availableForWrite() < size) return;
  Serial.write(frame, size);
#ifdef TEENSYDUINO
  Serial.send_now();  // Or USB would wait for more bytes to fill its packet.
#endif
}

// One turn of the loop. `meanwhile` is called between any two bytes.
template <typename Work>
void upright_serve(Work meanwhile) {
  // Only what has already arrived, so that a flood cannot keep the checks from running.
  int waiting = Serial.available();
  for (waiting = waiting < 64 ? waiting : 64; waiting > 0; waiting--) {
    upright_receive(Serial.read());
    meanwhile();
    upright_feed_watchdog();
  }
  uint32_t left_us = upright_watch();
  meanwhile();
  upright_feed_watchdog();
  upright_rest(left_us);
}

#endif
