// The middle passes of a scatter-add in fixed point. Integers give the same total in any order, and floats do not.
// An element's tally is four words: the low and the high half of its total, the bits of its largest term, and a spare.
// One pass finds the largest term. The next adds each term, scaled so that the largest has its first bit at `top`.
layout(local_size_x = 256) in;

readonly buffer Source { float source[]; };
readonly buffer Index { uvec2 index[]; };
buffer Tallies { uint tallies[]; };
uniform int threads, width, top;

const uint INFINITE = 0x7f800000u;

uvec2 in_fixed_point(uint bits, uint largest) {
    // Beside an infinity no finite term matters. The halves then count the infinities of each sign.
    if (largest >= INFINITE) return uvec2(bits == INFINITE, bits == (INFINITE | 0x80000000u));
    int exponent = int(bits >> 23 & 0xffu);
    uint digits = exponent == 0 ? 0u : bits & 0x7fffffu | 0x800000u;
    uvec2 twice = shift_right64(uvec2(0u, digits << 7), uvec2(min(61 - top + int(largest >> 23) - exponent, 63), 0u));
    twice = add64(twice, uvec2(1u, 0u));  // So that halving rounds to the nearest, and small terms bring no bias.
    uvec2 term = uvec2(twice.x >> 1 | twice.y << 31, twice.y >> 1);
    return int(bits) < 0 ? neg64(term) : term;
}

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int from = id / width, row = int(index[from].x);
    if (row < 0) return;
    int at = 4 * (id + (row - from) * width);
    uint bits = floatBitsToUint(source[id]);
#if FINDS_LARGEST
    atomicMax(tallies[at + 2], bits & 0x7fffffffu);
#else
    uvec2 term = in_fixed_point(bits, tallies[at + 2]);
    uint low = atomicAdd(tallies[at], term.x);
    atomicAdd(tallies[at + 1], term.y + uint(low + term.x < low));
#endif
}
