/* Scalar floating point: casts rays at spheres, with vectors passed by value through small functions. */
#include <math.h>

#include "../driver.h"

enum { SPHERES = 24, SIDE = 200, BOUNCES = 3 };

typedef struct {
    double x, y, z;
} Vector;

typedef struct {
    Vector centre;
    double radius;
} Sphere;

static Vector plus(Vector a, Vector b) { return (Vector){a.x + b.x, a.y + b.y, a.z + b.z}; }
static Vector minus(Vector a, Vector b) { return (Vector){a.x - b.x, a.y - b.y, a.z - b.z}; }
static Vector times(Vector a, double k) { return (Vector){a.x * k, a.y * k, a.z * k}; }
static double dot(Vector a, Vector b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static Vector unit(Vector a) { return times(a, 1 / sqrt(dot(a, a))); }

/* How far along a ray a sphere is hit, or a negative number. */
static double distance(const Sphere *sphere, Vector from, Vector direction) {
    Vector to_centre = minus(sphere->centre, from);
    double along = dot(to_centre, direction);
    double square = along * along - dot(to_centre, to_centre) + sphere->radius * sphere->radius;
    return square < 0 ? -1 : along - sqrt(square);
}

static double trace(const Sphere *spheres, Vector from, Vector direction) {
    double light = 0;
    double weight = 1;
    for (int bounce = 0; bounce < BOUNCES; bounce++) {
        const Sphere *nearest = NULL;
        double least = 1e9;
        for (const Sphere *sphere = spheres; sphere < spheres + SPHERES; sphere++) {
            double reach = distance(sphere, from, direction);
            if (reach > 1e-6 && reach < least) {
                least = reach;
                nearest = sphere;
            }
        }
        if (!nearest) {
            break;
        }
        from = plus(from, times(direction, least));
        Vector normal = unit(minus(from, nearest->centre));
        light += weight * fabs(normal.y);
        weight *= 0.5;
        direction = minus(direction, times(normal, 2 * dot(direction, normal)));
    }
    return light;
}

static double between(uint64_t *state, double low, double high) {
    return low + (high - low) * (next_random(state) % 1000) / 1000;
}

int main(int argc, char **argv) {
    int64_t started = cpu_nanoseconds();
    uint64_t state = 1;
    uint64_t sum = 0;
    for (int round = rounds(argc, argv); round > 0; round--) {
        Sphere spheres[SPHERES];
        for (Sphere *sphere = spheres; sphere < spheres + SPHERES; sphere++) {
            sphere->centre.x = between(&state, -4, 4);
            sphere->centre.y = between(&state, -4, 4);
            sphere->centre.z = between(&state, 6, 12);
            sphere->radius = between(&state, 0.5, 1.5);
        }
        for (int row = 0; row < SIDE; row++) {
            for (int column = 0; column < SIDE; column++) {
                Vector direction = unit((Vector){(double)column / SIDE - 0.5, (double)row / SIDE - 0.5, 1});
                sum = sum * 31 + (uint64_t)(255 * trace(spheres, (Vector){0, 0, 0}, direction));
            }
        }
    }
    report("spheres", sum, started);
    return 0;
}
