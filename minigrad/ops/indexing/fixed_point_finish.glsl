// The last pass of a scatter-add in fixed point: each tally becomes a float, and is added to what was there.
layout(local_size_x = 256) in;

readonly buffer Total { float total[]; };
readonly buffer Tallies { uvec2 tallies[]; };
writeonly buffer Result { float result[]; };
uniform int threads;
uniform float unit;  // What 1 in a tally is worth, if its largest term is from 1 up to 2.

const uint INFINITE = 0x7f800000u;

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    uvec2 halves = tallies[2 * id];
    uint largest = tallies[2 * id + 1].x;
    precise float sum = int64_to_float(halves) * unit * uintBitsToFloat(largest & INFINITE);
    if (largest == INFINITE) sum = halves.y == 0u ? INF : halves.x == 0u ? -INF : NAN;
    if (largest > INFINITE) sum = NAN;
    result[id] = total[id] + sum;
}
