/* Every pair of type and operation that is reported valid, in every variant, against a model. */
#include "support.h"
#include <complex.h>

enum family { PLAIN, FETCH, COMPARE, FAMILIES };
enum variant { SINGLE, VECTOR, GENERAL, INJECT };
enum { KEY = 1, LENGTH = 4, WIDEST = 32 };

/* These are small enough for every type, and make each comparison go both ways. */
static const int TARGETS[LENGTH] = {42, 6, 5, 0}, OPERANDS[LENGTH] = {3, 0, 9, 7},
                 COMPARANDS[LENGTH] = {42, 3, 12, 0};

static int model(enum fi_op op, int target, int operand, int comparand) {
    switch (op) {
    case FI_MIN: return operand < target ? operand : target;
    case FI_MAX: return operand > target ? operand : target;
    case FI_SUM: return target + operand;
    case FI_PROD: return target * operand;
    case FI_LOR: return target || operand;
    case FI_LAND: return target && operand;
    case FI_BOR: return target | operand;
    case FI_BAND: return target & operand;
    case FI_LXOR: return !target != !operand;
    case FI_BXOR: return target ^ operand;
    case FI_ATOMIC_WRITE: return operand;
    case FI_CSWAP: return comparand == target ? operand : target;
    case FI_CSWAP_NE: return comparand != target ? operand : target;
    case FI_CSWAP_LE: return comparand <= target ? operand : target;
    case FI_CSWAP_LT: return comparand < target ? operand : target;
    case FI_CSWAP_GE: return comparand >= target ? operand : target;
    case FI_CSWAP_GT: return comparand > target ? operand : target;
    case FI_MSWAP: return (operand & comparand) | (target & ~comparand);
    default: return target;
    }
}

#define EACH_TYPE(X)                                                                               \
    X(FI_INT8, int8_t) X(FI_UINT8, uint8_t) X(FI_INT16, int16_t) X(FI_UINT16, uint16_t)            \
    X(FI_INT32, int32_t) X(FI_UINT32, uint32_t) X(FI_INT64, int64_t) X(FI_UINT64, uint64_t)        \
    X(FI_FLOAT, float) X(FI_DOUBLE, double) X(FI_LONG_DOUBLE, long double)                         \
    X(FI_FLOAT_COMPLEX, float complex) X(FI_DOUBLE_COMPLEX, double complex)                        \
    X(FI_LONG_DOUBLE_COMPLEX, long double complex)                                                 \
    X(FI_INT128, __int128) X(FI_UINT128, unsigned __int128)

/* Stores LENGTH numbers as `type`, and returns the size of one. */
static size_t store(enum fi_datatype type, void *array, const int *numbers) {
#define STORE(name, T)                                                                             \
    if (type == name) {                                                                            \
        for (int i = 0; i < LENGTH; i++) ((T *)array)[i] = (T)numbers[i];                          \
        return sizeof(T);                                                                          \
    }
    EACH_TYPE(STORE)
    FAIL("unknown type %d", type);
}

static bool holds(enum fi_datatype type, const void *array, int index, int number) {
#define HOLDS(name, T)                                                                             \
    if (type == name) return ((const T *)array)[index] == (T)number;
    EACH_TYPE(HOLDS)
    return false;
}

static _Alignas(WIDEST) char target[LENGTH * WIDEST], operand[LENGTH * WIDEST],
    comparand[LENGTH * WIDEST], result[LENGTH * WIDEST];

static ssize_t post(enum family family, enum variant variant, enum fi_datatype type, enum fi_op op,
                    size_t size) {
    char *source = op == FI_ATOMIC_READ ? NULL : operand;
    /* Each vector is cut in a different place. */
    struct fi_ioc sources[] = {{source, 1}, {source ? source + size : NULL, 3}},
                  comparands[] = {{comparand, 2}, {comparand + 2 * size, 2}},
                  results[] = {{result, 3}, {result + 3 * size, 1}};
    struct fi_rma_ioc there = {0, LENGTH, KEY};
    struct fi_msg_atomic general = {sources, NULL, 2, a.peer, &there, 1, type, op, NULL, 0};
#define WHERE a.peer, 0, KEY, type, op
    if (family == PLAIN) switch (variant) {
        case SINGLE: return fi_atomic(a.ep, source, LENGTH, NULL, WHERE, NULL);
        case VECTOR: return fi_atomicv(a.ep, sources, NULL, 2, WHERE, NULL);
        case GENERAL: return fi_atomicmsg(a.ep, &general, 0);
        case INJECT: return fi_inject_atomic(a.ep, source, LENGTH, WHERE);
        }
    if (family == FETCH) switch (variant) {
        case SINGLE: return fi_fetch_atomic(a.ep, source, LENGTH, NULL, result, NULL, WHERE, NULL);
        case VECTOR: return fi_fetch_atomicv(a.ep, sources, NULL, 2, results, NULL, 2, WHERE, NULL);
        default: return fi_fetch_atomicmsg(a.ep, &general, results, NULL, 2, 0);
        }
    switch (variant) {
    case SINGLE:
        return fi_compare_atomic(a.ep, source, LENGTH, NULL, comparand, NULL, result, NULL, WHERE,
                                 NULL);
    case VECTOR:
        return fi_compare_atomicv(a.ep, sources, NULL, 2, comparands, NULL, 2, results, NULL, 2,
                                  WHERE, NULL);
    default: return fi_compare_atomicmsg(a.ep, &general, comparands, NULL, 2, results, NULL, 2, 0);
    }
}

/* Whether the pair is valid. The endpoint and the domain must agree. */
static bool is_valid(enum family family, enum fi_datatype type, enum fi_op op, size_t size) {
    static const uint64_t flags[FAMILIES] = {0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC};
    struct fi_atomic_attr attributes;
    size_t most;
    int verdict = family == PLAIN   ? fi_atomicvalid(a.ep, type, op, &most)
                  : family == FETCH ? fi_fetch_atomicvalid(a.ep, type, op, &most)
                                    : fi_compare_atomicvalid(a.ep, type, op, &most);
    EQUAL(fi_query_atomic(a.domain, type, op, &attributes, flags[family]), verdict);
    if (verdict) EQUAL(verdict, -FI_EOPNOTSUPP);
    else CHECK(most >= LENGTH && attributes.count == most && attributes.size == size);
    return !verdict;
}

static bool try_pair(enum family family, enum variant variant, enum fi_datatype type,
                     enum fi_op op) {
    DETAIL("family %d, variant %d, type %d, operation %d", family, variant, type, op);
    size_t size = store(type, target, TARGETS);
    store(type, operand, OPERANDS);
    store(type, comparand, COMPARANDS);
    memset(result, 0x55, sizeof result);
    bool valid = is_valid(family, type, op, size);
    EQUAL(post(family, variant, type, op, size), valid ? 0 : -FI_EOPNOTSUPP);
    if (!valid) return false;

    uint64_t flags = FI_ATOMIC | (family == PLAIN ? FI_WRITE : FI_READ);
    if (variant == INJECT) settle();
    else EQUAL(COMPLETES(&a, NULL).flags, flags);
    for (int i = 0; i < LENGTH; i++) {
        CHECK(holds(type, target, i, model(op, TARGETS[i], OPERANDS[i], COMPARANDS[i])));
        CHECK(family == PLAIN || holds(type, result, i, TARGETS[i]));
    }
    return true;
}

/* Tries every pair, of which each integer type must have `operations` valid. */
static void try_family(enum family family, int operations) {
    OPEN_PAIR(.tx_flags = FI_DELIVERY_COMPLETE);
    expose(&b, target, sizeof target, KEY);
    for (enum variant variant = 0; variant <= (family == PLAIN ? INJECT : GENERAL); variant++) {
        for (enum fi_datatype type = 0; type <= FI_UINT128; type++) {
            int valid = 0;
            for (enum fi_op op = 0; op <= FI_MSWAP; op++)
                valid += try_pair(family, variant, type, op);
            if (type <= FI_UINT64) EQUAL(valid, operations);
            if (type == FI_FLOAT || type == FI_DOUBLE) CHECK(valid > 0);
        }
    }
}

TEST(every_valid_atomic_updates_its_target) { try_family(PLAIN, 11); }

TEST(every_valid_fetch_returns_the_old_value_and_a_read_needs_no_operand) { try_family(FETCH, 12); }

TEST(every_valid_comparison_swaps_just_when_it_should) { try_family(COMPARE, 7); }

TEST(signed_and_unsigned_types_order_differently) {
    OPEN_PAIR(.tx_flags = FI_DELIVERY_COMPLETE);
    int32_t words[] = {1, 1}, minus_one = -1;
    expose(&b, words, sizeof words, KEY);
    OK(fi_inject_atomic(a.ep, &minus_one, 1, a.peer, 0, KEY, FI_INT32, FI_MAX));
    OK(fi_inject_atomic(a.ep, &minus_one, 1, a.peer, 4, KEY, FI_UINT32, FI_MAX));
    settle();
    CHECK(words[0] == 1 && words[1] == -1);
}

TEST(the_longest_valid_fetch_works_and_a_longer_one_is_refused) {
    OPEN_PAIR();
    size_t most;
    OK(fi_fetch_atomicvalid(a.ep, FI_UINT8, FI_ATOMIC_WRITE, &most));
    unsigned char *window = patterned(most + 1, 1), *new = patterned(most + 1, 2);
    unsigned char *old = zeroed(most + 1);
    expose(&b, window, most + 1, KEY);
#define SWAP(count)                                                                                \
    fi_fetch_atomic(a.ep, new, count, NULL, old, NULL, a.peer, 0, KEY, FI_UINT8, FI_ATOMIC_WRITE, 0)
    EQUAL(SWAP(most + 1), -FI_EMSGSIZE);
    OK(SWAP(most));
    COMPLETES(&a, NULL);
    CHECK(has_pattern(old, most, 1) && has_pattern(window, most, 2));
}
