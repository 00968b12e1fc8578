// upright's firmware for any Arduino board, any driver and any angle sensor.
// It has run on a simulated ATmega328P only. `upright firmware` writes the settings below from a
// profile, and prints the wiring. docs/first-rig.md has the first checks.

#include <Arduino.h>

#include "Upright.h"

#ifndef __AVR_ATmega328P__
#error "The pins below are for another board. Set firmware.board, and run `upright firmware`."
#endif

enum Driver { PWM_DIR, TWO_PWM, PWM_ENABLE, STEP_DIR };
enum Sensor { ENCODER, AS5600, POTENTIOMETER };
const int UNWIRED = -1;

// The kind of the profile's motor.driver.
const Driver DRIVER = PWM_DIR;
// The profile's sensors.pole_sensor. An encoder needs neither of the two lines after it.
const Sensor SENSOR = AS5600;
const uint16_t COUNTS_PER_TURN = 4096;
const uint16_t WIPER_TRACK = 61895;  // in 65536ths of a turn: all but the dead arc
// The profile's serial.baud.
const uint32_t BAUD = 250000;
// Lower this for a DC motor that must not get the whole supply, whatever the host asks for.
const uint16_t MAX_DRIVE = UPRIGHT_FULL_SCALE;
// The most edges a second on each encoder, and the most steps, that this board keeps up with.
const uint32_t EDGE_RATE = 12000;
const uint32_t STEP_RATE = 20000;

const int CART_A_AT = 2;
const int CART_B_AT = 3;
const int POLE_A_AT = UNWIRED;
const int POLE_B_AT = UNWIRED;
const int SDA_AT = A4;
const int SCL_AT = A5;
const int WIPER_AT = UNWIRED;
const int PWM_AT = 9;
const int DIR_AT = 8;
const int IN1_AT = UNWIRED;
const int IN2_AT = UNWIRED;
const int STEP_AT = UNWIRED;
const int ENABLE_AT = UNWIRED;
// Both contacts are normally closed, so a broken wire stops the rig.
const int ESTOP_AT = 5;
const int SWITCH_AT = 6;
const int LED_AT = 13;

// A VNH5019's inputs take about half a millisecond to act, and an L298N's are slow too.
const uint32_t PWM_HZ = DRIVER == PWM_DIR ? 20000 : DRIVER == TWO_PWM ? 7800 : 244;
const uint8_t STEP_TICK_US = 1000000 / STEP_RATE;
// For a step's pulse, and before it for a new direction. A DRV8825 needs 1.9 µs.
const uint8_t STEP_PULSE_US = 3;

// The stepper.

static volatile int16_t step_share;  // of STEP_RATE

static void step_tick() {
  static uint16_t phase = UPRIGHT_FULL_SCALE / 2;  // how far the cart is into its step
  static bool was_forward;
  int16_t share = step_share;
  bool forward = share > 0;
  phase += share;
  if (phase < UPRIGHT_FULL_SCALE) return;
  phase += forward ? -UPRIGHT_FULL_SCALE : UPRIGHT_FULL_SCALE;
  if (forward != was_forward) {
    digitalWrite(DIR_AT, forward ? HIGH : LOW);
    delayMicroseconds(2 * STEP_PULSE_US);
    was_forward = forward;
  }
  digitalWrite(STEP_AT, HIGH);
  upright_sensed.cart = upright_sensed.cart + (forward ? 1 : -1);
  delayMicroseconds(STEP_PULSE_US);
  digitalWrite(STEP_AT, LOW);
}

#ifdef UPRIGHT_STEP_TIMER
ISR(UPRIGHT_STEP_TIMER) { step_tick(); }
static void make_due_steps() {}
#else
static void make_due_steps() {
  // A motor could not follow a longer burst. Steps that are left out are not counted either.
  const uint8_t LONGEST_BURST = 16;
  static uint32_t ticked_us;
  if (DRIVER != STEP_DIR) return;
  for (uint8_t ticks = 0; micros() - ticked_us >= STEP_TICK_US; ticks++) {
    if (ticks) delayMicroseconds(STEP_PULSE_US);
    step_tick();
    ticked_us = ticks < LONGEST_BURST ? ticked_us + STEP_TICK_US : micros();
    if (ticks == LONGEST_BURST) break;
  }
}
#endif

static void set_step_share(int16_t share) {
  // Unpowered until it first moves, so that the cart can be centred by hand. It then holds.
  if (share) digitalWrite(ENABLE_AT, LOW);
  noInterrupts();
  step_share = share;
  interrupts();
#ifdef UPRIGHT_STEP_TIMER
  upright_run_step_timer(share, STEP_TICK_US);
#endif
}

// The DC motor. It is shorted between pulses: by a low PWM input, or by two high inputs.

static void set_duty(int16_t value) {
  static bool was_forward;
  bool forward = value > 0;
  uint16_t steps = (uint32_t)(forward ? value : -value) * UPRIGHT_PWM_FULL / UPRIGHT_FULL_SCALE;
  if (DRIVER != PWM_DIR) {
    analogWrite(forward ? IN1_AT : IN2_AT, UPRIGHT_PWM_FULL);
    analogWrite(forward ? IN2_AT : IN1_AT, UPRIGHT_PWM_FULL - steps);
    return;
  }
  if (value && forward != was_forward) {
    analogWrite(PWM_AT, 0);
    digitalWrite(DIR_AT, forward ? HIGH : LOW);
    was_forward = forward;
  }
  analogWrite(PWM_AT, steps);
}

static void set_motor(int16_t value, bool live) {
  if (DRIVER == STEP_DIR) set_step_share(value);
  else set_duty(value);
  if (LED_AT != UNWIRED) digitalWrite(LED_AT, live ? HIGH : LOW);
}

void upright_drive(int16_t value) { set_motor(value, true); }
void upright_short() { set_motor(0, false); }

// The encoders and the contacts.

static uint8_t cart_phase, pole_phase;
static volatile bool missed_edge;

UPRIGHT_INLINE uint8_t pair(int a, int b) { return digitalRead(a) | digitalRead(b) << 1; }

static void UPRIGHT_IN_RAM on_cart_edge() {
  if (!upright_count(upright_sensed.cart, cart_phase, pair(CART_A_AT, CART_B_AT)))
    missed_edge = true;
}

static void UPRIGHT_IN_RAM on_pole_edge() {
  if (!upright_count(upright_sensed.pole, pole_phase, pair(POLE_A_AT, POLE_B_AT)))
    missed_edge = true;
}

static void start_encoder(int a, int b, uint8_t &phase, void (*on_edge)()) {
  pinMode(a, INPUT_PULLUP);
  pinMode(b, INPUT_PULLUP);
  delayMicroseconds(100);  // for the pull-ups to charge the cables
  phase = upright_phase(pair(a, b));
  attachInterrupt(digitalPinToInterrupt(a), on_edge, CHANGE);
  attachInterrupt(digitalPinToInterrupt(b), on_edge, CHANGE);
}

void upright_read(UprightInputs *inputs) {
  upright_copy_sensed(inputs);
  inputs->estop_open = digitalRead(ESTOP_AT) == HIGH;
  inputs->switch_open = digitalRead(SWITCH_AT) == HIGH;
  if (missed_edge) {
    missed_edge = false;
    inputs->sensor_failed = true;
  }
}

// The absolute angle sensors.

UPRIGHT_INLINE void set_line(int pin, bool high) {
#ifdef OUTPUT_OPEN_DRAIN
  digitalWrite(pin, high ? HIGH : LOW);
#else
  pinMode(pin, high ? INPUT : OUTPUT);
#endif
  make_due_steps();
  if (F_CPU > 20000000) delayMicroseconds(2);  // A slow chip's calls are delay enough.
}

static void start_line(int pin) {
#ifdef OUTPUT_OPEN_DRAIN
  pinMode(pin, OUTPUT_OPEN_DRAIN);
  digitalWrite(pin, HIGH);
#else
  pinMode(pin, INPUT);
  digitalWrite(pin, LOW);
#endif
}

static void set_clock(bool high) { set_line(SCL_AT, high); }

static bool set_data(bool high) {
  static bool was_high = true;
  if (high != was_high) set_line(SDA_AT, high);
  was_high = high;
  return high && digitalRead(SDA_AT) == HIGH;
}

static uint16_t wiper() {
  make_due_steps();
#ifdef ARDUINO_ARCH_AVR
  return (unsigned)analogRead(WIPER_AT) << 6;
#else
  analogReadResolution(12);
  return analogRead(WIPER_AT) << 4;
#endif
}

static UprightAngle angle;

static void sample_angle(UprightInputs *inputs) {
  const UprightBus bus = {set_clock, set_data};
  uint32_t before = angle.count;
  if (SENSOR == AS5600) upright_read_as5600(&angle, &bus);
  else upright_read_wiper(&angle, wiper(), wiper(), WIPER_TRACK, micros());
  upright_sensed.pole = inputs->pole += angle.count - before;
  upright_sensed.blind = inputs->blind = angle.blind;
  upright_sensed.sensor_failed = inputs->sensor_failed = angle.failed;
}

// Some cores drop a level that is set before the mode, and others start an output low.
static void start_output(int pin, bool high) {
  if (pin == UNWIRED) return;
  pinMode(pin, high ? INPUT_PULLUP : INPUT);
  digitalWrite(pin, high ? HIGH : LOW);
  pinMode(pin, OUTPUT);
  digitalWrite(pin, high ? HIGH : LOW);
}

static void start_pwm(int pin, bool high) {
  if (pin == UNWIRED) return;
  start_output(pin, high);
  upright_start_pwm(pin, PWM_HZ);
  analogWrite(pin, high ? UPRIGHT_PWM_FULL : 0);
}

void setup() {
#ifdef ARDUINO_ARCH_AVR
  upright_start_watchdog();  // After it has fired, this one is still running.
#endif
  start_pwm(PWM_AT, false);
  start_pwm(IN1_AT, true);
  start_pwm(IN2_AT, true);
  start_output(ENABLE_AT, true);
  start_output(STEP_AT, false);
  start_output(DIR_AT, false);
  start_output(LED_AT, false);
  pinMode(ESTOP_AT, INPUT_PULLUP);
  pinMode(SWITCH_AT, INPUT_PULLUP);
  delayMicroseconds(100);

  if (DRIVER != STEP_DIR) start_encoder(CART_A_AT, CART_B_AT, cart_phase, on_cart_edge);
  if (SENSOR == ENCODER) start_encoder(POLE_A_AT, POLE_B_AT, pole_phase, on_pole_edge);
  if (SENSOR == AS5600) {
    start_line(SCL_AT);
    start_line(SDA_AT);
  }
  if (SENSOR != ENCODER) {
    UprightInputs first = {};
    angle.counts_per_turn = COUNTS_PER_TURN;
    sample_angle(&first);
    upright_sensed.sensor_failed = false;  // The sensor may still be powering up.
  }

  const UprightBoard board = {MAX_DRIVE, EDGE_RATE, DRIVER == STEP_DIR ? STEP_RATE : 0,
                              SENSOR == ENCODER ? nullptr : sample_angle};
  upright_start(&board);
  Serial.begin(BAUD);
  upright_start_watchdog();
}

void loop() { upright_serve(make_due_steps); }
