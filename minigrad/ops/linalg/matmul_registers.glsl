// Each invocation sums an 8x8 tile in registers. On llvmpipe, a workgroup of 8 is one SIMD vector.
layout(local_size_x = 8) in;

// Arranges a block so that block[k] holds four lines at depth k. Depths past the end are set to zero. They are not
// multiplied by zero, since they may hold NaN.
mat4 by_depth(mat4 block, int order, int depth_left) {
    if (order == ALONG_DEPTH) block = transpose(block);
    for (int k = 1; k < 4; k++) block[k] = k < depth_left ? block[k] : vec4(0.0);
    return block;
}

mat4 block_of_a(Tile tile, int line, int k) {
    int at = tile.a_offset + (tile.row + line) * a_strides.z + k * a_strides.w;
    int hop = A_ORDER == ALONG_DEPTH ? a_strides.z : a_strides.w;
    mat4 block = mat4(four_of_a(at), four_of_a(at + hop), four_of_a(at + 2 * hop), four_of_a(at + 3 * hop));
    return by_depth(block, A_ORDER, tile.stop - k);
}

mat4 block_of_b(Tile tile, int line, int k) {
    int at = tile.b_offset + (tile.column + line) * b_strides.z + k * b_strides.w;
    int hop = B_ORDER == ALONG_DEPTH ? b_strides.z : b_strides.w;
    mat4 block = mat4(four_of_b(at), four_of_b(at + hop), four_of_b(at + 2 * hop), four_of_b(at + 3 * hop));
    return by_depth(block, B_ORDER, tile.stop - k);
}

void main() {
    if (gl_GlobalInvocationID.x >= threads) return;
    Tile tile = find_tile(int(gl_GlobalInvocationID.x), 8, 8);
    mat4 sums[4] = mat4[4](mat4(0.0), mat4(0.0), mat4(0.0), mat4(0.0));
    for (int k = tile.start; k < tile.stop; k += 4) {
        mat4 left = block_of_b(tile, 0, k), right = block_of_b(tile, 4, k);
        mat4 upper = transpose(block_of_a(tile, 0, k));
        sums[0] += left * upper;
        sums[1] += right * upper;
        mat4 lower = transpose(block_of_a(tile, 4, k));
        sums[2] += left * lower;
        sums[3] += right * lower;
    }
    for (int block = 0; block < 4 && tile.row + block / 2 * 4 < rows; block++) {
        store_block(tile, tile.row + (block >> 1) * 4, tile.column + (block & 1) * 4, sums[0]);
        sums = mat4[4](sums[1], sums[2], sums[3], sums[3]);
    }
}
