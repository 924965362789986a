// Each invocation sums an 8x8 tile in registers. On llvmpipe, a workgroup of 8 is one SIMD vector.
layout(local_size_x = 8) in;

void main() {
    if (gl_GlobalInvocationID.x >= threads) return;
    Tile tile = find_tile(int(gl_GlobalInvocationID.x), 8);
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
    store(tile, tile.row, tile.column, 4, sums);
}
