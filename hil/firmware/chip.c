/* An ATmega328P under simavr, with the Uno's usual wiring, for chip.py to call. */
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <simavr/avr_adc.h>
#include <simavr/avr_extint.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>

#include "as5600.h"

enum { DDRB = 0x24, PORTB, PINC, DDRC, PORTC, PIND, DDRD, PORTD };
enum { TCCR1A = 0x80, ICR1 = 0x86, OCR1A = 0x88, OCR1B = 0x8A, TCCR2A = 0xB0, OCR2A = 0xB3 };
enum { COM_A = 0x80, COM_B = 0x20, ESTOP_PIN = 0x20, SWITCH_PIN = 0x40 };
enum { INTERRUPT_SHIFT = 2, POLE_PINS = 0x03, PORT_D_INPUTS = 0x6C };
enum { SDA_PIN = 0x10, SCL_PIN = 0x20, STEP_PIN = 0x10, ENABLE_PIN = 0x80, DIR_PIN = 0x01 };
enum { ENCODER, AS5600, POTENTIOMETER };

#define CLOCK_HZ 16000000
#define SUPPLY_MV 5000
/* A DRV8825, the slowest of the named drivers, needs 1.9 µs for each level of STEP. */
#define PULSE_CYCLES 31
/* The cable has already spent the wire time, so the UART only has to be slower than the chip. */
#define UART_CYCLES 80
#define FEED_CYCLES 200
#define BOOT_CYCLES 1000000
#define BUFFER_BYTES 4096
#define MOST_CHANGES 64
#define NEVER UINT64_MAX

/* All that decides the levels of D8 to D13. simavr's own PWM pins are wrong for Timer1. */
typedef struct {
    uint8_t ddrb, portb, tccr1a, tccr2a;
    uint16_t icr1, ocr1a, ocr1b, ocr2a;
} Registers;

/* What one chip_run has to tell. Times are cycles since its start. */
typedef struct {
    int32_t changes, change_cycle, was_reset, sent_cycle, sent_size;
    int32_t steps, powered; /* those that a stepper's driver has taken, ever, and its EN now */
    Registers changed[MOST_CHANGES]; /* however briefly; the last is always the latest */
    uint8_t sent[BUFFER_BYTES];
} Report;

/* What is wired to the chip. It may change between runs. */
typedef struct {
    int32_t stepper, sensor, trouble;
    int32_t edge_cycles; /* faster edges queue, as those of the hand that resets a pole do */
    int32_t counts_per_turn;
    double track_start, track; /* a potentiometer's, in turns from a count of 0 */
} Wiring;

typedef struct {
    int64_t count, target;
    uint64_t next_cycle, last_cycle, spacing;
} Encoder;

typedef struct {
    avr_t *avr;
    avr_uart_t *uart;
    avr_irq_t *port_c, *port_d;
    Encoder cart, pole;
    uint8_t contacts, inbox[BUFFER_BYTES];
    uint32_t received, fed;
    uint64_t began, end, feed_cycle;
    uint16_t ocr1a;
    Registers registers;
    Wiring wiring;
    As5600 as5600;
    bool step_high, forward;
    uint64_t stepped_cycle, turned_cycle;
    Report report;
} Chip;

static Chip *chip_of(avr_t *avr) { return avr->custom.data; }
static void on_sleep(avr_t *avr, avr_cycle_count_t cycles) {}
static void on_log(avr_t *avr, int level, const char *format, va_list values) {}

static void on_reset(avr_t *avr)
{
    chip_of(avr)->report.was_reset = true;
    chip_of(avr)->ocr1a = 0;
}

/* The real chip takes both bytes when the low one is written; simavr shows each as it comes. */
static void on_ocr1a(avr_t *avr, avr_io_addr_t at, uint8_t low, void *unused)
{
    chip_of(avr)->ocr1a = avr->data[at + 1] << 8 | low;
}

/* Due again at once, or a sleeping chip would skip on to its next timer. */
static avr_cycle_count_t on_alarm(avr_t *avr, avr_cycle_count_t when, void *unused)
{
    return avr->cycle + 1;
}

static void on_byte(avr_irq_t *irq, uint32_t byte, void *context)
{
    Chip *chip = context;
    Report *report = &chip->report;
    if (report->sent_size == 0)
        report->sent_cycle = chip->avr->cycle - chip->began;
    if (report->sent_size < BUFFER_BYTES)
        report->sent[report->sent_size++] = byte;
}

static void set_port(Chip *chip, char name, avr_irq_t *pins, uint8_t mask, uint8_t levels)
{
    /* Without this, the chip's pull-ups would win at its next write to the port. */
    avr_ioport_external_t external = {.name = name, .mask = mask, .value = levels};
    avr_ioctl(chip->avr, AVR_IOCTL_IOPORT_SET_EXTERNAL(name), &external);
    for (int pin = 0; pin < 8; pin++)
        if (mask >> pin & 1)
            avr_raise_irq(pins + pin, levels >> pin & 1);
    /* A reset clears the register, and simavr passes on only changes. */
    uint8_t *seen = &chip->avr->data[name == 'C' ? PINC : PIND];
    *seen = (*seen & ~mask) | levels;
}

static uint8_t gray(int64_t count) { return (count & 3) ^ (count >> 1 & 1); }

static void set_pins(Chip *chip)
{
    const Encoder *on_interrupts = chip->wiring.stepper ? &chip->pole : &chip->cart;
    uint8_t port_d = gray(on_interrupts->count) << INTERRUPT_SHIFT | chip->contacts;
    set_port(chip, 'D', chip->port_d, PORT_D_INPUTS, port_d);
    if (chip->wiring.sensor == ENCODER && !chip->wiring.stepper)
        set_port(chip, 'C', chip->port_c, POLE_PINS, gray(chip->pole.count));
}

static uint64_t later(uint64_t a, uint64_t b) { return a > b ? a : b; }
static uint64_t sooner(uint64_t a, uint64_t b) { return a < b ? a : b; }

/* Spread the edges that lead to `target` evenly over the coming run. */
static void aim(Encoder *encoder, int64_t target, uint64_t now, uint64_t cycles, uint64_t least)
{
    uint64_t edges = llabs(target - encoder->count);
    encoder->target = target;
    encoder->next_cycle = NEVER;
    if (edges) {
        encoder->spacing = later(cycles / edges, least);
        encoder->next_cycle = later(now + cycles / edges / 2, encoder->last_cycle + least);
    }
}

static bool turn(Encoder *encoder, uint64_t now)
{
    if (now < encoder->next_cycle)
        return false;
    encoder->count += encoder->target > encoder->count ? 1 : -1;
    encoder->last_cycle = now;
    encoder->next_cycle = encoder->count == encoder->target ? NEVER : now + encoder->spacing;
    return true;
}

/* The pole's place in its turn, from 0 to 1, as an absolute sensor sees it at this moment. */
static double pole_place(const Chip *chip)
{
    double run = later(chip->end - chip->began, 1), done = (chip->avr->cycle - chip->began) / run;
    double count = chip->pole.count + fmin(done, 1) * (chip->pole.target - chip->pole.count);
    double turns = count / chip->wiring.counts_per_turn - chip->wiring.track_start;
    return turns - floor(turns);
}

static void on_conversion(avr_irq_t *irq, uint32_t channel, void *context)
{
    Chip *chip = context;
    double share = pole_place(chip) / chip->wiring.track;
    /* Off its track, or with a broken wire, the wiper follows its resistor to GND. */
    if (share > 1 || chip->wiring.trouble)
        share = 0;
    avr_raise_irq(avr_io_getirq(chip->avr, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_ADC0), share * SUPPLY_MV);
}

static void watch_bus(Chip *chip)
{
    uint8_t *data = chip->avr->data, low = data[DDRC] & ~data[PORTC];
    As5600 *sensor = &chip->as5600;
    bool clock = !(low & SCL_PIN), released = !(low & SDA_PIN);
    if (clock != sensor->clock || released != sensor->released) {
        sensor->trouble = chip->wiring.trouble;
        sensor->raw_angle = lround(pole_place(chip) * 4096) % 4096;
        uint8_t level = as5600_follow(sensor, clock, released) ? SDA_PIN : 0;
        set_port(chip, 'C', chip->port_c, SDA_PIN, level);
    }
}

/* A step counts only on a powered driver, after a settled DIR, and with a long enough pulse. */
static void watch_steps(Chip *chip, uint64_t at)
{
    const uint8_t *data = chip->avr->data;
    bool high = data[DDRD] & data[PORTD] & STEP_PIN, forward = data[DDRB] & data[PORTB] & DIR_PIN;
    chip->report.powered = (data[DDRD] & ~data[PORTD] & ENABLE_PIN) != 0;
    if (forward != chip->forward)
        chip->forward = forward, chip->turned_cycle = at;
    if (high == chip->step_high)
        return;
    bool clean = at - chip->stepped_cycle >= PULSE_CYCLES &&
                 chip->turned_cycle + PULSE_CYCLES <= chip->stepped_cycle;
    if (!high && clean && chip->report.powered)
        chip->report.steps += forward ? 1 : -1;
    chip->step_high = high;
    chip->stepped_cycle = at;
}

static uint16_t word(const uint8_t *data, int at) { return data[at] | data[at + 1] << 8; }

static void watch_pins(Chip *chip, uint64_t at)
{
    const uint8_t *data = chip->avr->data;
    if (chip->wiring.stepper)
        watch_steps(chip, at);
    if (chip->wiring.sensor == AS5600)
        watch_bus(chip);
    /* simavr shows a timer's pulses in the port's register, which the real chip does not. */
    uint8_t timed = (data[TCCR1A] & COM_A ? 2 : 0) | (data[TCCR1A] & COM_B ? 4 : 0) |
                    (data[TCCR2A] & COM_A ? 8 : 0);
    Registers now = {data[DDRB], data[PORTB] & ~timed, data[TCCR1A], data[TCCR2A],
                     word(data, ICR1), chip->ocr1a, word(data, OCR1B), data[OCR2A]};
    if (!memcmp(&now, &chip->registers, sizeof now))
        return;
    Report *report = &chip->report;
    report->changes += report->changes < MOST_CHANGES;
    report->changed[report->changes - 1] = chip->registers = now;
    report->change_cycle = at - chip->began;
}

static void run_to(Chip *chip, uint64_t until)
{
    avr_t *avr = chip->avr;
    avr_cycle_timer_register(avr, until - avr->cycle, on_alarm, NULL);
    while (avr->cycle < until && !chip->report.was_reset) {
        uint64_t at = avr->cycle;
        avr->run(avr);
        /* A crashed core would never reach `until`; a real one would meet its watchdog. */
        if (avr->state != cpu_Running && avr->state != cpu_Sleeping)
            avr_reset(avr);
        watch_pins(chip, at);
    }
    avr_cycle_timer_cancel(avr, on_alarm, NULL);
}

Chip *chip_new(void)
{
    avr_global_logger_set(on_log);
    Chip *chip = calloc(1, sizeof *chip);
    avr_t *avr = chip->avr = avr_make_mcu_by_name("atmega328p");
    avr_init(avr);
    avr->frequency = CLOCK_HZ;
    avr->vcc = avr->avcc = avr->aref = SUPPLY_MV;
    avr->custom.data = chip;
    avr->reset = on_reset;
    avr->sleep = on_sleep;
    for (avr_io_t *io = avr->io_port; io; io = io->next)
        if (!strcmp(io->kind, "uart"))
            chip->uart = (avr_uart_t *)io;
    chip->uart->flags = 0; /* no echo to the console, and no real sleep */
    avr_irq_register_notify(chip->uart->io.irq + UART_IRQ_OUTPUT, on_byte, chip);
    avr_irq_t *conversion = avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_OUT_TRIGGER);
    avr_irq_register_notify(conversion, on_conversion, chip);
    avr_register_io_write(avr, OCR1A, on_ocr1a, NULL);
    chip->port_c = avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ('C'), 0);
    chip->port_d = avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ('D'), 0);
    return chip;
}

void chip_free(Chip *chip)
{
    avr_terminate(chip->avr);
    free(chip->avr);
    free(chip);
}

Report *chip_report(Chip *chip) { return &chip->report; }
Wiring *chip_wiring(Chip *chip) { return &chip->wiring; }
uint8_t *chip_as5600(Chip *chip) { return chip->as5600.registers; }
uint8_t *chip_flash(Chip *chip) { return chip->avr->flash; }
uint8_t *chip_memory(Chip *chip) { return chip->avr->data; }

/* Reset the chip with its encoders at these counts, and run it until it reaches `loop_at`. */
void chip_boot(Chip *chip, int64_t cart, int64_t pole, uint32_t loop_at)
{
    avr_t *avr = chip->avr;
    /* After its watchdog, the chip has reset itself, and must cope with what that leaves. */
    if (!chip->report.was_reset)
        avr_reset(avr);
    chip->cart = (Encoder){.count = cart};
    chip->pole = (Encoder){.count = pole, .target = pole};
    chip->received = chip->fed = chip->feed_cycle = 0;
    /* Or simavr looks at D2 and D3 in every cycle in which they are low, even while asleep. */
    avr_extint_set_strict_lvl_trig(avr, 0, false);
    avr_extint_set_strict_lvl_trig(avr, 1, false);
    set_pins(chip);
    chip->report.changes = 0;
    for (int step = 0; step < BOOT_CYCLES && avr->pc != loop_at; step++) {
        avr->run(avr);
        watch_pins(chip, avr->cycle);
    }
    chip->uart->cycles_per_byte = UART_CYCLES;
    chip->report.was_reset = false;
    chip->end = avr->cycle;
}

void chip_receive(Chip *chip, const uint8_t *bytes, uint32_t size)
{
    if (chip->fed == chip->received)
        chip->fed = chip->received = 0;
    size = sooner(size, BUFFER_BYTES - chip->received);
    memcpy(chip->inbox + chip->received, bytes, size);
    chip->received += size;
}

void chip_contacts(Chip *chip, bool estop_open, bool switch_open)
{
    chip->contacts = estop_open * ESTOP_PIN | switch_open * SWITCH_PIN;
    set_pins(chip);
}

/* Run for `cycles`, or until the chip resets, while the encoders move to these counts. */
void chip_run(Chip *chip, uint32_t cycles, int64_t cart, int64_t pole)
{
    avr_t *avr = chip->avr;
    uint64_t least = chip->wiring.edge_cycles;
    chip->began = chip->end;
    chip->end += cycles;
    chip->report.sent_size = chip->report.changes = 0;
    aim(&chip->cart, chip->wiring.stepper ? chip->cart.count : cart, chip->began, cycles, least);
    aim(&chip->pole, pole, chip->began, cycles, least);
    if (chip->wiring.sensor != ENCODER)
        chip->pole.next_cycle = NEVER;
    while (avr->cycle < chip->end && !chip->report.was_reset) {
        if (turn(&chip->cart, avr->cycle) | turn(&chip->pole, avr->cycle))
            set_pins(chip);
        if (chip->fed < chip->received && avr->cycle >= chip->feed_cycle) {
            avr_raise_irq(chip->uart->io.irq + UART_IRQ_INPUT, chip->inbox[chip->fed++]);
            chip->feed_cycle = avr->cycle + FEED_CYCLES;
        }
        uint64_t until = sooner(chip->end, sooner(chip->cart.next_cycle, chip->pole.next_cycle));
        run_to(chip, chip->fed < chip->received ? sooner(until, chip->feed_cycle) : until);
    }
    if (chip->wiring.sensor != ENCODER)
        chip->pole.count = pole;
}
