/* Floating point over arrays: spreads heat through a plate. clang makes vector code of the inner loop. */
#include "../driver.h"

enum { SIDE = 128, STEPS = 400 };

static float plates[2][SIDE][SIDE];

static void spread(float (*restrict to)[SIDE], float (*restrict from)[SIDE]) {
    for (int row = 1; row < SIDE - 1; row++) {
        for (int column = 1; column < SIDE - 1; column++) {
            float around = from[row - 1][column] + from[row + 1][column];
            around += from[row][column - 1] + from[row][column + 1];
            to[row][column] = (from[row][column] + around * 0.25F) * 0.5F;
        }
    }
}

int main(int argc, char **argv) {
    int64_t started = cpu_nanoseconds();
    uint64_t state = 1;
    uint64_t sum = CHECKSUM_START;
    for (int round = rounds(argc, argv); round > 0; round--) {
        for (int row = 0; row < SIDE; row++) {
            for (int column = 0; column < SIDE; column++) {
                plates[0][row][column] = (float)(next_random(&state) % 1000);
            }
        }
        for (int step = 0; step < STEPS; step++) {
            spread(plates[(step + 1) % 2], plates[step % 2]);
        }
        sum = checksum(sum, plates[0], sizeof plates[0]);
    }
    report("stencil", sum, started);
    return 0;
}
