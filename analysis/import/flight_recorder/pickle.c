#include "analysis/import/flight_recorder/pickle.h"

#include "analysis/support/allocation.h"

#include <endian.h>
#include <string.h>

/* The instructions of protocols 2 to 5 that make plain data, by pickletools' names. */
enum opcode {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    TUPLE1 = 0x85,
    TUPLE2,
    TUPLE3,
    NEWTRUE,
    NEWFALSE,
    LONG1,
    SHORT_BINUNICODE = 0x8c,
    MEMOIZE = 0x94,
    FRAME
};

enum { MOST_VALUES = 1 << 25, MOST_MARKS = 256 };

#define DAMAGED "its pickle is damaged"

struct machine {
    const unsigned char *at, *end;
    bool is_cut;
    json_t *stack, *containers;
    json_t *kept;       /* what the memo refers to */
    struct rs_map memo; /* to those */
    size_t marks[MOST_MARKS], mark_count, value_count;
};

/* NULL past the end. */
static const unsigned char *take(struct machine *machine, size_t size) {
    machine->is_cut |= size > (size_t)(machine->end - machine->at);
    if (machine->is_cut)
        return NULL;
    machine->at += size;
    return machine->at - size;
}

static uint64_t take_number(struct machine *machine, size_t size) {
    uint64_t number = 0;
    const unsigned char *bytes = take(machine, size);
    if (bytes)
        memcpy(&number, bytes, RS_MIN(size, sizeof number));
    return le64toh(number);
}

static json_t *take_integer(struct machine *machine, size_t size) {
    unsigned spare = size && size < 8 ? 64 - 8 * (unsigned)size : 0;
    return json_integer((int64_t)(take_number(machine, size) << spare) >> spare);
}

static json_t *take_text(struct machine *machine, size_t length_size) {
    size_t length = take_number(machine, length_size);
    const unsigned char *text = take(machine, length);
    return text ? json_stringn_nocheck((const char *)text, length) : json_null();
}

static json_t *take_real(struct machine *machine) {
    union {
        uint64_t bits;
        double value;
    } real = {__builtin_bswap64(take_number(machine, sizeof real))};
    json_t *value = json_real(real.value);
    return value ? value : json_null();
}

static rs_status push(struct machine *machine, json_t *value) {
    rs_require(json_array_append_new(machine->stack, value) == 0 ? RS_OK : RS_FAILED);
    if (json_is_array(value) || json_is_object(value))
        rs_require(json_array_append(machine->containers, value) == 0 ? RS_OK : RS_FAILED);
    return ++machine->value_count < MOST_VALUES
               ? RS_OK
               : rs_fail("its pickle has over %d million values", MOST_VALUES >> 20);
}

static size_t height(const struct machine *machine) {
    return json_array_size(machine->stack);
}

/* Where the values since the last mark begin; past the top without one. */
static size_t pop_mark(struct machine *machine) {
    return machine->mark_count ? machine->marks[--machine->mark_count] : SIZE_MAX;
}

static bool set_item(json_t *dictionary, json_t *key, json_t *value) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" JSON_INTEGER_FORMAT, json_integer_value(key));
    return json_object_set_nocheck(
               dictionary, json_is_string(key) ? json_string_value(key) : digits, value) == 0;
}

/* Moves the values from `first` on into the container. */
static rs_status fill(struct machine *machine, json_t *container, size_t first, bool has_keys) {
    size_t end = height(machine);
    bool ok = first <= end && (has_keys ? json_is_object(container) : json_is_array(container));
    for (size_t i = first; ok && i < end; i += 1 + has_keys) {
        json_t *value = json_array_get(machine->stack, i);
        ok = has_keys ? set_item(container, value, json_array_get(machine->stack, i + 1))
                      : json_array_append(container, value) == 0;
    }
    while (ok && height(machine) > first)
        json_array_remove(machine->stack, height(machine) - 1);
    return ok ? RS_OK : rs_fail(DAMAGED);
}

static rs_status extend(struct machine *machine, size_t first, bool has_keys) {
    return fill(machine, json_array_get(machine->stack, first - 1), first, has_keys);
}

static rs_status make_tuple(struct machine *machine, size_t first) {
    json_t *tuple = rs_non_null(json_array());
    rs_status status = fill(machine, tuple, first, false);
    return push(machine, tuple) == RS_OK ? status : RS_FAILED;
}

static rs_status remember(struct machine *machine, uint64_t number) {
    json_t *value = json_array_get(machine->stack, height(machine) - 1);
    if (json_array_append(machine->kept, value) != 0)
        return rs_fail(DAMAGED);
    rs_map_at(&machine->memo, number + 1)->pointer = value;
    return RS_OK;
}

static rs_status recall(struct machine *machine, uint64_t number) {
    const struct rs_map_slot *slot = rs_map_find(&machine->memo, number + 1);
    return slot ? push(machine, json_incref(slot->value.pointer)) : rs_fail(DAMAGED);
}

static rs_status step(struct machine *machine, unsigned opcode) {
    switch (opcode) {
    case PROTO:
    case FRAME:
        take(machine, opcode == PROTO ? 1 : 8);
        return RS_OK;
    case MARK:
        if (machine->mark_count == MOST_MARKS)
            return rs_fail("its pickle is nested over %d deep", MOST_MARKS);
        machine->marks[machine->mark_count++] = height(machine);
        return RS_OK;
    case NONE:
        return push(machine, json_null());
    case NEWTRUE:
    case NEWFALSE:
        return push(machine, json_boolean(opcode == NEWTRUE));
    case BININT1:
    case BININT2:
        return push(machine, json_integer((int)take_number(machine, opcode == BININT1 ? 1 : 2)));
    case BININT:
    case LONG1:
        return push(machine, take_integer(machine, opcode == BININT ? 4 : take_number(machine, 1)));
    case BINFLOAT:
        return push(machine, take_real(machine));
    case SHORT_BINUNICODE:
    case SHORT_BINBYTES:
        return push(machine, take_text(machine, 1));
    case BINUNICODE:
    case BINBYTES:
        return push(machine, take_text(machine, 4));
    case EMPTY_LIST:
    case EMPTY_TUPLE:
        return push(machine, json_array());
    case EMPTY_DICT:
        return push(machine, json_object());
    case TUPLE:
        return make_tuple(machine, pop_mark(machine));
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        return make_tuple(machine, height(machine) - (opcode - TUPLE1 + 1));
    case APPEND:
    case SETITEM:
        return extend(machine, height(machine) - 1 - (opcode == SETITEM), opcode == SETITEM);
    case APPENDS:
    case SETITEMS:
        return extend(machine, pop_mark(machine), opcode == SETITEMS);
    case BINPUT:
    case LONG_BINPUT:
        return remember(machine, take_number(machine, opcode == BINPUT ? 1 : 4));
    case MEMOIZE:
        return remember(machine, machine->memo.count);
    case BINGET:
    case LONG_BINGET:
        return recall(machine, take_number(machine, opcode == BINGET ? 1 : 4));
    default:
        return rs_fail("its pickle holds more than plain data (instruction 0x%02x), which is never "
                       "run",
                       opcode);
    }
}

rs_status rs_pickle_read(const unsigned char *bytes, size_t size, struct rs_pickle *pickle) {
    struct machine machine = {bytes, bytes + size, .stack = rs_non_null(json_array()),
                              .containers = rs_non_null(json_array()),
                              .kept = rs_non_null(json_array())};
    rs_status status = RS_OK;
    for (unsigned opcode; status == RS_OK &&
                          (opcode = (unsigned)take_number(&machine, 1)) != STOP && !machine.is_cut;)
        status = step(&machine, opcode);
    if (machine.is_cut)
        status = rs_fail("it is cut short");
    else if (status == RS_OK && height(&machine) != 1)
        status = rs_fail(DAMAGED);
    *pickle = (struct rs_pickle){json_incref(json_array_get(machine.stack, 0)), machine.containers};
    json_decref(machine.stack);
    json_decref(machine.kept);
    rs_map_free(&machine.memo);
    return status;
}

/* Each is emptied while all are still held, so that no chain of them is freed by recursion. */
void rs_pickle_free(struct rs_pickle *pickle) {
    for (size_t i = 0; i < json_array_size(pickle->containers); i++) {
        json_array_clear(json_array_get(pickle->containers, i));
        json_object_clear(json_array_get(pickle->containers, i));
    }
    json_decref(pickle->value);
    json_decref(pickle->containers);
}
