// Uniform random numbers in [0, 1): a keyed hash of each element's position. NumPy computes the same bits.
layout(local_size_x = 256) in;

writeonly buffer Result { vec4 result[]; };
uniform int threads, first, offset;
uniform uvec2 key;

uvec4 scramble(uvec4 x) {
    x = (x ^ (x >> 16)) * 0x7feb352du;
    x = (x ^ (x >> 15)) * 0x846ca68bu;
    return x ^ (x >> 16);
}

void main() {
    uint id = gl_GlobalInvocationID.x;
    if (id >= threads) return;
    uvec4 bits = scramble(scramble(first + 4u * id + uvec4(0, 1, 2, 3) + key.x) ^ key.y);
    result[offset + id] = vec4(bits >> 8) / 16777216.0;
}
