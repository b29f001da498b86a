/* What the client programs share: data that names its origin, and a count of what was checked. */

#ifndef CHECK_H
#define CHECK_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Ending one process with an error makes the launcher end the others. */
#define CHECK(condition)                                                                     \
    do {                                                                                     \
        if (!(condition)) {                                                                  \
            fprintf(stderr, "rank %d: %s:%d: failed: %s\n", rank, __func__, __LINE__,        \
                    #condition);                                                             \
            _Exit(1);                                                                        \
        }                                                                                    \
    } while (0)

#define EXPECT(data, length, origin, round) expect(data, length, origin, round, __func__)

/* What a buffer holds before a transfer, and afterwards wherever the transfer must not reach. */
enum { UNTOUCHED = 0xa5 };

static int rank, ranks, left, right;

/* Bytes from other ranks that this one has compared. At least as many went through UCP. */
static long checked;

static inline void find_neighbours(void)
{
    CHECK(ranks >= 2);
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;
}

/* It has no short period, so a fragment at the wrong offset shows. */
static inline uint8_t pattern(size_t offset, int origin, int round)
{
    return (uint32_t)(offset + 7919u * origin + 104729u * round + 1) * 2654435761u >> 24;
}

static inline void fill(uint8_t *data, size_t length, int origin, int round)
{
    for (size_t i = 0; i < length; i++)
        data[i] = pattern(i, origin, round);
}

static inline void expect(const uint8_t *data, size_t length, int origin, int round,
                          const char *test)
{
    for (size_t i = 0; i < length; i++) {
        if (data[i] != pattern(i, origin, round)) {
            fprintf(stderr, "rank %d: %s: byte %zu of %zu from rank %d in round %d is %d, not %d\n",
                    rank, test, i, length, origin, round, data[i], pattern(i, origin, round));
            _Exit(1);
        }
    }
    if (origin != rank)
        checked += length;
}

/* `length` untouched bytes, and one more to show an overrun. */
static inline uint8_t *blank(size_t length)
{
    uint8_t *data = malloc(length + 1);
    CHECK(data != NULL);
    for (size_t i = 0; i <= length; i++)
        data[i] = UNTOUCHED;
    return data;
}

static inline uint8_t *filled(size_t length, int round)
{
    uint8_t *data = blank(length);
    fill(data, length, rank, round);
    return data;
}

/* Call it after finalizing, so that the line shows that the rank came through that too. */
static inline int report(void)
{
    printf("checked %ld bytes\n", checked);
    return 0;
}

#endif
