// What exported code needs besides the library. An export gets only the paragraphs that it uses.

float fma(float a, float b, float c) { return a * b + c; }
vec2 fma(vec2 a, vec2 b, vec2 c) { return a * b + c; }
vec3 fma(vec3 a, vec3 b, vec3 c) { return a * b + c; }
vec4 fma(vec4 a, vec4 b, vec4 c) { return a * b + c; }

// All 64 bits of a product, from the products of halves.
void multiply_words(uint a, uint b, out uint high, out uint low) {
    uint a0 = a & 0xffffu, a1 = a >> 16, b0 = b & 0xffffu, b1 = b >> 16;
    uint first = a1 * b0 + ((a0 * b0) >> 16);
    uint second = a0 * b1 + (first & 0xffffu);
    high = a1 * b1 + (first >> 16) + (second >> 16);
    low = a * b;
}

// By the exponent of a float. Clearing the bit after each set one keeps it from rounding up to the next power of two.
int highest_bit(uint n) { return n == 0u ? -1 : (floatBitsToInt(float(n & ~(n >> 1))) >> 23) - 127; }

// The remainder for a divisor below 2^24, by long division in bytes.
uvec2 short_remainder(uvec2 a, uint divisor) {
    uvec2 size = abs64(a);
    uint rest = size.y % divisor;
    rest = ((rest << 8) | (size.x >> 24)) % divisor;
    rest = ((rest << 8) | ((size.x >> 16) & 255u)) % divisor;
    rest = ((rest << 8) | ((size.x >> 8) & 255u)) % divisor;
    rest = ((rest << 8) | (size.x & 255u)) % divisor;
    return uvec2(is_negative64(a) && rest != 0u ? divisor - rest : rest, 0u);
}

// An index from 0 up to size. Those from low up to 0 wrap, an ignored one becomes -1, and any other -2.
uvec2 checked_index(uvec2 number, int low, int size, bool can_ignore, uvec2 ignore) {
    int index = int(number.x);
    bool is_inside = number == int_to_int64(index) && index >= low && index < size;
    int wrapped = index < 0 ? index + size : index;
    return int_to_int64(can_ignore && number == ignore ? -1 : is_inside ? wrapped : -2);
}

// An integer from a table, which holds it as four floats of 16 bits each.
uvec2 from_quarters(vec4 quarters) { return uvec2(quarters.xz) | (uvec2(quarters.yw) << 16); }
