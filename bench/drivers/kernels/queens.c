/* Recursion: counts the ways to place queens on a board so that none attacks another. */
#include "../driver.h"

enum { SIDE = 12 };

/* Each mask has a bit for each square of the next row that is attacked from one direction. */
static uint64_t count(uint32_t board, uint32_t columns, uint32_t rising, uint32_t falling) {
    if (columns == board) {
        return 1;
    }
    uint64_t ways = 0;
    for (uint32_t open = board & ~(columns | rising | falling); open != 0; open &= open - 1) {
        uint32_t square = open & -open;
        ways += count(board, columns | square, (rising | square) << 1, (falling | square) >> 1);
    }
    return ways;
}

int main(int argc, char **argv) {
    int64_t started = cpu_nanoseconds();
    uint64_t sum = 0;
    for (int round = rounds(argc, argv); round > 0; round--) {
        /* The first row has one square blocked, so that no two rounds in turn are alike. */
        sum = sum * 31 + count((1U << SIDE) - 1, 0, 1U << round % SIDE, 0);
    }
    report("queens", sum, started);
    return 0;
}
