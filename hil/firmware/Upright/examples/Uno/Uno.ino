// upright's firmware for an Arduino Uno or Nano (ATmega328P at 16 MHz), a DC motor and two encoders.
// That takes the chip's registers, since attachInterrupt reaches only two of its pins.
// It has run on a simulated chip only. docs/first-rig.md has the wiring and the first checks.
//
//   D2, D3  cart encoder A, B        D9, D8    PWM_DIR: PWM, with 10 kΩ to GND, and direction
//   A0, A1  pole encoder A, B        D10, D11  other drivers: both inputs, each with 4.7 kΩ to 5V
//   D5      emergency stop to GND    D13       lit while the motor is live
//   D6      limit switches to GND
//
// The contacts on D5 and D6 are normally closed, so a broken wire stops the rig.
// The two wirings share no pin, and both are held in their brake unless driven. So the wrong
// DRIVER gives no power, and the resistors keep the brake on while the chip resets.

#include <Arduino.h>
#include <util/atomic.h>

#include "Upright.h"

enum Driver { PWM_DIR, TWO_PWM, PWM_ENABLE };

// The kind of the profile's motor.driver.
const Driver DRIVER = PWM_DIR;
// The profile's serial.baud.
const uint32_t BAUD = 115200;
// Lower this for a motor that must not get the whole supply, whatever the host asks for.
const uint16_t MAX_DRIVE = UPRIGHT_FULL_SCALE;
// The most edges a second on each encoder that this sketch keeps up with.
const uint32_t EDGE_RATE = 25000;

// PWM_DIR runs at 20 kHz. D11's timer has eight bits, which makes 7.8 kHz for TWO_PWM.
// PWM_ENABLE runs at 244 Hz, because a VNH5019's inputs take about half a millisecond to act.
const uint16_t PWM_STEPS = DRIVER == PWM_DIR ? 800 : 256, PWM_TOP = PWM_STEPS - 1;

const uint8_t CART_PINS = _BV(PD2) | _BV(PD3), POLE_PINS = _BV(PC0) | _BV(PC1);
const uint8_t ESTOP_PIN = _BV(PD5), SWITCH_PIN = _BV(PD6);
const uint8_t PWM_PIN = _BV(PB1), INPUT_PINS = _BV(PB2) | _BV(PB3);
// D12 copies D8: a driver with its two inputs on them would take any difference for full power.
const uint8_t FORWARD_PINS = _BV(PB0) | _BV(PB4);
const uint8_t LIVE_PIN = _BV(PB5);

static uint8_t cart_phase, pole_phase;

ISR(PCINT2_vect) { upright_count(upright_sensed.cart, cart_phase, PIND >> PD2); }
ISR(PCINT1_vect) { upright_count(upright_sensed.pole, pole_phase, PINC >> PC0); }

void upright_read(UprightInputs *inputs) {
  upright_copy_sensed(inputs);
  inputs->estop_open = PIND & ESTOP_PIN;
  inputs->switch_open = PIND & SWITCH_PIN;
}

// A pulse of drive fills the last steps of a period, and the motor is shorted for the others.
// The timers keep their pins even at rest: one that got its pin back would show a stale level.
static void set_pulses(uint16_t steps, bool forward) {
  if (DRIVER == PWM_DIR) {
    OCR1A = PWM_TOP - steps;
  } else if (forward) {
    OCR1B = PWM_TOP;
    OCR2A = (uint8_t)(PWM_TOP - steps);
  } else {
    OCR2A = (uint8_t)PWM_TOP;
    OCR1B = PWM_TOP - steps;
  }
}

// New widths count from the next period, so skip to it.
static void end_pulses() {
  set_pulses(0, true);
  ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
    TCNT1 = PWM_TOP - 1;
    if (DRIVER != PWM_DIR) TCNT2 = (uint8_t)(PWM_TOP - 1);
  }
}

void upright_drive(int16_t value) {
  uint16_t size = value < 0 ? -value : value;
  uint8_t direction = DRIVER == PWM_DIR && value > 0 ? FORWARD_PINS : 0;
  if (direction != (PORTB & FORWARD_PINS)) end_pulses();
  PORTB = INPUT_PINS | LIVE_PIN | direction;
  set_pulses((uint32_t)size * (2 * PWM_STEPS) >> 16, value > 0);
}

void upright_short() {
  end_pulses();
  PORTB = INPUT_PINS;
}

// D9 rests low and pulses high. D10 and D11 rest high and pulse low.
static void start_timers() {
  TCCR1A = _BV(WGM11) | (DRIVER == PWM_DIR ? _BV(COM1A1) | _BV(COM1A0) : _BV(COM1B1));
  TCCR1B = _BV(WGM13) | _BV(WGM12);  // ICR1 can be written only once it is the timer's top
  ICR1 = PWM_TOP;
  TCCR1B |= DRIVER == PWM_DIR ? _BV(CS10) : DRIVER == TWO_PWM ? _BV(CS11) : _BV(CS12);
  if (DRIVER == PWM_DIR) return;
  TCCR2A = _BV(WGM21) | _BV(WGM20) | _BV(COM2A1);
  TCCR2B = DRIVER == TWO_PWM ? _BV(CS21) : _BV(CS22) | _BV(CS21);
}

void setup() {
  upright_start_watchdog();
  start_timers();
  const UprightBoard board = {MAX_DRIVE, EDGE_RATE, 0, nullptr};
  upright_start(&board);
  PORTD |= CART_PINS | ESTOP_PIN | SWITCH_PIN;
  PORTC |= POLE_PINS;
  delayMicroseconds(100);  // for the pull-ups to charge the cables, and the timers to come to rest
  DDRB = PWM_PIN | FORWARD_PINS | INPUT_PINS | LIVE_PIN;

  cart_phase = upright_phase(PIND >> PD2);
  pole_phase = upright_phase(PINC >> PC0);
  PCMSK2 = CART_PINS;
  PCMSK1 = POLE_PINS;
  PCICR = _BV(PCIE2) | _BV(PCIE1);

  Serial.begin(BAUD);
}

void loop() { upright_serve([] {}); }
