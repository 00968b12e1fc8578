#include "upright_core.h"

#include "upright_frame.h"

#define VERSION 1
#define MAX_TIMEOUT_US 300000UL
/* Decoding a command and noticing the expiry take time, and the brake must not be late. */
#define WATCHDOG_LEAD_US 500
/* Longer than a swinging pole stays in a potentiometer's dead arc. */
#define LONGEST_BLIND_US 500000UL
#define RAMP_TICK_US 1000
#define WHOLE_GAIN 32768UL

enum { HELLO = 0x01, CONFIG, POLL, COMMAND, RAMP_CONFIG, QUERY };
enum { IDENT = 0x81, ADOPTED, READING, RAMP_ADOPTED = 0x85, RATES };
enum { HELLO_BYTES = 2, CONFIG_BYTES = 21, POLL_BYTES = 3, COMMAND_BYTES = 6 };
enum { RAMP_CONFIG_BYTES = 34, QUERY_BYTES = 1 };
enum { OP_IDLE, OP_DRIVE, OP_JOG };
enum { DC_MOTOR = 1, STEPPER };
enum { NO_FAULT, FAULT_WATCHDOG, FAULT_TRAVEL, FAULT_ESTOP, FAULT_SWITCH, FAULT_UNHOMED };
enum { FAULT_SENSOR = FAULT_UNHOMED + 1 };
enum { IS_CONFIGURED = 1, IS_REFERENCED = 2, IS_DRIVING = 4, IS_AT_SWITCH = 8, IS_HELD = 16 };
enum { IS_SLOWING = 32, IS_BLIND = 64 };

static UprightBoard board;

static struct {
    bool given, ramped;
    uint32_t period_us, timeout_us;
    uint16_t drive_limit, jog_limit;
    uint32_t cart_centre, cart_travel, top_rate;
    uint16_t emf, headroom, jog_headroom, dead_band, most_level;
} config;

static struct {
    UprightRamp ramp;
    bool slowing;
    uint16_t brake_slope;
    int32_t step_gain; /* from a level to a share of the board's step rate */
    uint32_t moved_us, ticked_us, cart;
} motion;

static struct {
    bool driving, jogging, awaiting;
    uint8_t fault, errors;
    int16_t applied;
    uint16_t applied_seq, awaited_seq, latency_us;
    uint32_t accepted_us, sampled_us, seen_us;
} rig;

/* As of the last upright_watch. */
static UprightInputs inputs;
static uint32_t now_us;

static UprightDeframer deframer;
static uint8_t reply[UPRIGHT_MAX_FRAME];
static uint8_t *cursor; /* in the payload that is being read or written */

static uint32_t take(uint8_t size)
{
    uint32_t value = 0;
    for (uint8_t at = size; at--;)
        value = value << 8 | cursor[at];
    cursor += size;
    return value;
}

static void put(uint32_t value, uint8_t size)
{
    for (; size--; value >>= 8)
        *cursor++ = (uint8_t)value;
}

static void begin_reply(uint8_t type)
{
    cursor = reply + UPRIGHT_PAYLOAD_AT;
    put(type, 1);
}

static void send_reply(void)
{
    upright_send(reply, upright_frame(reply, (uint8_t)(cursor - reply - UPRIGHT_PAYLOAD_AT)));
}

static uint32_t least(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static uint8_t status(void)
{
    return config.given * IS_CONFIGURED | inputs.referenced * IS_REFERENCED |
           rig.driving * IS_DRIVING | inputs.switch_open * IS_AT_SWITCH | inputs.held * IS_HELD |
           motion.slowing * IS_SLOWING | inputs.blind * IS_BLIND;
}

static void drive_at_level(void)
{
    int32_t level = upright_ramp_level(&motion.ramp);
    if (board.step_rate) {
        level = level * motion.step_gain / (int32_t)WHOLE_GAIN;
    } else if (level) {
        level += level > 0 ? (int32_t)config.dead_band : -(int32_t)config.dead_band;
        level = upright_within(level, board.max_drive);
    }
    upright_drive((int16_t)level);
}

/* Bring the level up to now, under the command that has been in force. */
static void move_level(void)
{
    uint32_t elapsed_us = now_us - motion.moved_us;
    motion.moved_us = now_us;
    if (rig.driving)
        upright_ramp_follow(&motion.ramp, rig.applied, elapsed_us, config.most_level);
    else
        upright_ramp_slow(&motion.ramp, motion.brake_slope, elapsed_us);
}

static void halt(void)
{
    upright_short();
    motion.ramp.sum = 0;
    motion.slowing = rig.driving = false;
    rig.applied = 0;
}

static void brake(void)
{
    if (config.ramped && rig.driving)
        move_level();
    rig.driving = false;
    rig.applied = 0;
    motion.slowing = motion.ramp.sum != 0;
    if (!motion.slowing)
        halt();
}

static void steer_ramp(void)
{
    if (rig.driving || motion.slowing) {
        move_level();
    } else {
        motion.ramp = (UprightRamp){0, 0, 0};
        motion.moved_us = motion.ticked_us = now_us;
        motion.cart = inputs.cart;
        motion.brake_slope = 0;
        if (board.step_rate)
            motion.step_gain = (int32_t)(config.top_rate * WHOLE_GAIN / board.step_rate);
        upright_drive(0);
    }
    /* It never falls on the move, or a Config with a limit of 0 would leave the cart no brake. */
    if (config.drive_limit > motion.brake_slope)
        motion.brake_slope = config.drive_limit;
    motion.slowing = false;
}

static void tick_ramp(void)
{
    if (now_us - motion.ticked_us < RAMP_TICK_US)
        return;
    move_level();
    uint16_t headroom = rig.driving && rig.jogging ? config.jog_headroom : config.headroom;
    for (; now_us - motion.ticked_us >= RAMP_TICK_US; motion.ticked_us += RAMP_TICK_US) {
        int32_t counts = (int32_t)(inputs.cart - motion.cart);
        motion.cart = inputs.cart;
        if (!board.step_rate)
            upright_ramp_clamp(&motion.ramp, counts, config.emf, headroom);
    }
    if (motion.slowing && !motion.ramp.sum)
        halt();
    else
        drive_at_level();
}

static void latch(uint8_t fault)
{
    if (rig.driving)
        brake();
    if (fault == FAULT_ESTOP && motion.slowing)
        halt();
    if (!rig.fault || fault == FAULT_ESTOP)
        rig.fault = fault;
}

/* A host may recover from these two by itself, so they must not hide a graver cause. */
static void outrank(uint8_t fault)
{
    if (rig.fault == FAULT_WATCHDOG || rig.fault == FAULT_TRAVEL)
        rig.fault = fault;
}

static void fail_sensor(void)
{
    outrank(FAULT_SENSOR);
    latch(FAULT_SENSOR);
}

static bool accept(uint16_t seq)
{
    uint32_t age_us = now_us - rig.sampled_us;
    if (!rig.awaiting || seq != rig.awaited_seq || age_us >= config.period_us)
        return false;
    rig.awaiting = false;
    rig.accepted_us = now_us;
    rig.applied_seq = seq;
    rig.latency_us = (uint16_t)least(age_us, UINT16_MAX);
    return true;
}

static void on_hello(void)
{
    begin_reply(IDENT);
    put(VERSION, 1);
    put(status(), 1);
    put(inputs.cart_zero, 4);
    put(inputs.pole_zero, 4);
    send_reply();
}

static void on_query(void)
{
    begin_reply(RATES);
    put(board.edge_rate, 4);
    put(board.step_rate, 4);
    send_reply();
}

static void on_config(bool ramped)
{
    uint8_t motor = board.step_rate ? STEPPER : DC_MOTOR;
    if (ramped || motor == STEPPER)
        brake();
    else
        halt();
    uint32_t period_us = take(4);
    config.timeout_us = least(take(4), MAX_TIMEOUT_US);
    config.period_us = least(period_us, config.timeout_us);
    uint32_t drive_limit = least(take(2), ramped ? UPRIGHT_FULL_SCALE : board.max_drive);
    uint32_t jog_limit = take(2);
    config.cart_centre = take(4);
    config.cart_travel = take(4);
    if (motor != (ramped ? take(1) : DC_MOTOR))
        drive_limit = 0;
    config.drive_limit = (uint16_t)drive_limit;
    config.jog_limit = (uint16_t)least(jog_limit, drive_limit);
    if (ramped) {
        config.top_rate = least(take(4), board.step_rate);
        config.emf = (uint16_t)take(2);
        config.headroom = (uint16_t)take(2);
        config.jog_headroom = (uint16_t)take(2);
        config.dead_band = (uint16_t)take(2);
        /* A level beyond what the motor can get would only have to be unwound before a stop. */
        uint32_t room = board.max_drive - least(config.dead_band, board.max_drive);
        config.most_level = (uint16_t)(motor == STEPPER ? UPRIGHT_FULL_SCALE : room);
    }
    config.ramped = ramped || motor == STEPPER;
    config.given = true;

    begin_reply(ramped ? RAMP_ADOPTED : ADOPTED);
    put(config.period_us, 4);
    put(config.timeout_us, 4);
    put(config.drive_limit, 2);
    put(config.jog_limit, 2);
    put(config.cart_centre, 4);
    put(config.cart_travel, 4);
    if (ramped) {
        put(motor, 1);
        put(config.top_rate, 4);
        put(config.emf, 2);
        put(config.headroom, 2);
        put(config.jog_headroom, 2);
        put(config.dead_band, 2);
    }
    send_reply();
}

static void sample_angle(void)
{
    board.sample(&inputs);
    if (!inputs.blind)
        rig.seen_us = now_us;
    if (inputs.sensor_failed || (rig.driving && now_us - rig.seen_us > LONGEST_BLIND_US))
        fail_sensor();
}

static void on_poll(void)
{
    rig.awaited_seq = (uint16_t)take(2);
    rig.awaiting = true;
    rig.sampled_us = now_us;
    if (board.sample)
        sample_angle();

    begin_reply(READING);
    put(rig.awaited_seq, 2);
    put(now_us, 4);
    put(inputs.cart, 4);
    put(inputs.pole, 4);
    put((uint16_t)rig.applied, 2);
    put(rig.applied_seq, 2);
    put(rig.latency_us, 2);
    put(status(), 1);
    put(rig.fault, 1);
    put(rig.errors, 1);
    send_reply();
}

static void on_command(void)
{
    uint16_t seq = (uint16_t)take(2);
    uint8_t opcode = (uint8_t)take(1);
    int16_t value = (int16_t)take(2);
    if (!config.given || (opcode != OP_DRIVE && opcode != OP_JOG)) {
        brake();
        if (accept(seq) && opcode == OP_IDLE)
            rig.fault = NO_FAULT;
    } else if (opcode == OP_DRIVE && !config.cart_travel) {
        latch(FAULT_UNHOMED);
    } else if (!rig.fault && accept(seq)) {
        if (config.ramped)
            steer_ramp();
        rig.driving = true;
        rig.jogging = opcode == OP_JOG;
        uint16_t limit = rig.jogging ? config.jog_limit : config.drive_limit;
        rig.applied = (int16_t)upright_within(value, limit);
        if (!config.ramped)
            upright_drive(rig.applied);
    }
}

void upright_start(const UprightBoard *given)
{
    board = *given;
    board.max_drive = (uint16_t)least(board.max_drive, UPRIGHT_FULL_SCALE);
    halt();
}

void upright_receive(uint8_t byte)
{
    int8_t size = upright_deframe(&deframer, byte);
    if (size == 0)
        return;
    upright_watch();
    cursor = deframer.bytes;
    uint8_t type = (uint8_t)take(1);
    if (type == POLL && size == POLL_BYTES)
        on_poll();
    else if (type == COMMAND && size == COMMAND_BYTES)
        on_command();
    else if (type == HELLO && size == HELLO_BYTES)
        on_hello();
    else if (type == CONFIG && size == CONFIG_BYTES)
        on_config(false);
    else if (type == RAMP_CONFIG && size == RAMP_CONFIG_BYTES)
        on_config(true);
    else if (type == QUERY && size == QUERY_BYTES)
        on_query();
    else
        rig.errors++;
}

uint32_t upright_watch(void)
{
    upright_read(&inputs);
    now_us = upright_now_us();
    if (inputs.estop_open)
        latch(FAULT_ESTOP);
    if (inputs.switch_open)
        outrank(FAULT_SWITCH);
    if (inputs.sensor_failed)
        fail_sensor();
    if (config.ramped && (rig.driving || motion.slowing))
        tick_ramp();
    if (!rig.driving) {
        /* Or the reading would seem fresh again once the clock had wrapped. */
        if (now_us - rig.sampled_us > MAX_TIMEOUT_US)
            rig.awaiting = false;
        return UINT32_MAX;
    }

    uint32_t allowed_us = config.timeout_us;
    /* After two missed ticks the third answer is due at the very moment of expiry. */
    if (rig.awaiting && rig.sampled_us - rig.accepted_us + config.period_us > allowed_us)
        allowed_us += config.period_us / 4;
    uint32_t waited_us = now_us - rig.accepted_us + WATCHDOG_LEAD_US;
    uint32_t off_centre = least(inputs.cart - config.cart_centre, config.cart_centre - inputs.cart);
    if (waited_us > allowed_us)
        latch(FAULT_WATCHDOG);
    else if (!rig.jogging && inputs.switch_open)
        latch(FAULT_SWITCH);
    else if (!rig.jogging && off_centre > config.cart_travel)
        latch(FAULT_TRAVEL);
    return rig.driving ? allowed_us - waited_us : UINT32_MAX;
}
