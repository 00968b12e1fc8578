// The little that Arduino's API has no call for: the PWM's frequency, a watchdog, and sleep.
// Only the AVR's part has been compiled. The others follow their cores' sources and manuals.
// Any other chip, and any with UPRIGHT_PLAIN_API defined, gets by without all three.
#ifndef UPRIGHT_CHIP_H
#define UPRIGHT_CHIP_H

#include <Arduino.h>

#include "upright_core.h"

// If the loop stops for this long, the chip resets and leaves the driver to its resistors.
const uint32_t UPRIGHT_HANG_MS = 16;

#if defined(ARDUINO_ARCH_MBED) && !defined(UPRIGHT_PLAIN_API)
#error "Arduino's Mbed core is too slow at its pins; for a Pico, use the arduino-pico core"
#endif

#if defined(UPRIGHT_PLAIN_API)
#define UPRIGHT_OTHER_CHIP

#elif defined(__AVR_ATmega328P__)
#include <avr/sleep.h>
#include <avr/wdt.h>
#define UPRIGHT_STEP_TIMER TIMER2_COMPA_vect
const uint16_t UPRIGHT_PWM_FULL = 255;

// The clock needs Timer0. The others have the choice of 31 kHz, 3.9 kHz, 490 Hz and 122 Hz.
inline void upright_start_pwm(uint8_t, uint32_t hz) {
  TCCR1B = hz > 3900 ? _BV(CS11) : _BV(CS12);
  TCCR2B = hz > 3900 ? _BV(CS21) : _BV(CS22) | _BV(CS21);
}

// This chip takes too long over a frame to step from its loop.
inline void upright_run_step_timer(bool on, uint8_t tick_us) {
  TCCR2A = _BV(WGM21);
  TCCR2B = _BV(CS21);
  OCR2A = tick_us * (F_CPU / 8000000) - 1;
  TIMSK2 = on ? _BV(OCIE2A) : 0;
}

inline void upright_start_watchdog() {
  MCUSR = 0;
  wdt_enable(WDTO_15MS);
}

inline void upright_feed_watchdog() { wdt_reset(); }

inline void upright_rest(uint32_t most_us) {
  const uint16_t LONGEST_SLEEP_US = 1100;  // The clock's interrupt ends a sleep every 1024 µs.
  cli();
  if (most_us > LONGEST_SLEEP_US && !Serial.available()) {
    sleep_enable();
    sei();  // takes effect after the next instruction, so no byte can slip in before the sleep
    sleep_cpu();
  }
  sei();
}

#elif defined(ARDUINO_ARCH_ESP32)
#include <esp_timer.h>
#define UPRIGHT_IN_RAM IRAM_ATTR
#define UPRIGHT_TIMED_WATCHDOG
const uint16_t UPRIGHT_PWM_FULL = 1023;

inline void upright_start_pwm(uint8_t pin, uint32_t hz) {
#if ESP_ARDUINO_VERSION_MAJOR >= 3
  ledcAttach(pin, hz, 10);
#else
  analogWriteResolution(10);
  analogWriteFrequency(hz);
#endif
}

inline void upright_restart() { ESP.restart(); }

inline void upright_call_every(uint32_t us, void (*function)()) {
  esp_timer_create_args_t settings = {};
  settings.callback = [](void *given) { reinterpret_cast<void (*)()>(given)(); };
  settings.arg = reinterpret_cast<void *>(function);
  esp_timer_handle_t timer;
  if (esp_timer_create(&settings, &timer) == ESP_OK) esp_timer_start_periodic(timer, us);
}

#elif defined(TEENSYDUINO)
#define UPRIGHT_TIMED_WATCHDOG
const uint16_t UPRIGHT_PWM_FULL = 1024;  // 1023 would leave a gap in every period.

inline void upright_start_pwm(uint8_t pin, uint32_t hz) {
  analogWriteResolution(10);
  analogWriteFrequency(pin, hz);
}

inline void upright_restart() { SCB_AIRCR = 0x05FA0004; }

inline void upright_call_every(uint32_t us, void (*function)()) {
  static IntervalTimer timer;
  timer.begin(function, us);
}

#elif defined(ARDUINO_ARCH_RP2040)
const uint16_t UPRIGHT_PWM_FULL = 1023;

inline void upright_start_pwm(uint8_t, uint32_t hz) {
  analogWriteResolution(10);
  analogWriteFreq(hz);
}

inline void upright_start_watchdog() { rp2040.wdt_begin(UPRIGHT_HANG_MS); }
inline void upright_feed_watchdog() { rp2040.wdt_reset(); }

#elif defined(ARDUINO_ARCH_STM32)
#include <IWatchdog.h>
const uint16_t UPRIGHT_PWM_FULL = 1023;

inline void upright_start_pwm(uint8_t, uint32_t hz) {
  analogWriteResolution(10);
  analogWriteFrequency(hz);
}

inline void upright_start_watchdog() { IWatchdog.begin(UPRIGHT_HANG_MS * 1000); }
inline void upright_feed_watchdog() { IWatchdog.reload(); }

#else
#warning "This chip gets no watchdog, and its PWM keeps the core's own frequency."
#define UPRIGHT_OTHER_CHIP
#endif

#ifdef UPRIGHT_OTHER_CHIP
const uint16_t UPRIGHT_PWM_FULL = 255;
inline void upright_start_pwm(uint8_t, uint32_t) {}
inline void upright_start_watchdog() {}
inline void upright_feed_watchdog() {}
#endif

// These chips' own watchdogs count in half seconds or more, so a timer looks at the loop instead.
#ifdef UPRIGHT_TIMED_WATCHDOG
static volatile uint32_t upright_unfed_ms;

inline void upright_feed_watchdog() { upright_unfed_ms = 0; }

inline void upright_start_watchdog() {
  upright_call_every(4000, [] {
    upright_unfed_ms = upright_unfed_ms + 4;
    if (upright_unfed_ms <= UPRIGHT_HANG_MS) return;
    upright_short();  // A restart by software need not stop the PWM.
    upright_restart();
  });
}
#endif

#ifndef UPRIGHT_STEP_TIMER
inline void upright_rest(uint32_t) {}
#endif

#ifndef UPRIGHT_IN_RAM
#define UPRIGHT_IN_RAM
#endif

#endif
