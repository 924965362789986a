// Each invocation sums one 4x4 block. It suits a GPU when the matrices are too small to fill a workgroup's tile.
// Both operands are read as SCATTERED, one depth at a time, which takes the fewest registers.
layout(local_size_x = 64) in;

void main() {
    if (gl_GlobalInvocationID.x >= threads) return;
    Tile tile = find_tile(int(gl_GlobalInvocationID.x), 4, 4);
    int a_first = tile.a_offset + tile.row * a_strides.z, b_first = tile.b_offset + tile.column * b_strides.z;
    mat4 sums = mat4(0.0);
    for (int k = tile.start; k < tile.stop; k++) {
        sums += outerProduct(four_of_b(b_first + k * b_strides.w), four_of_a(a_first + k * a_strides.w));
    }
    store_block(tile, tile.row, tile.column, sums);
}
