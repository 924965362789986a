// What both matmul kernels share: finding a tile, and loading and storing its 4x4 blocks.
// Both operands are seen as (batch, batch, line, depth): a's lines are the result's rows, and b's its columns.
#define ALONG_DEPTH 0
#define ACROSS_DEPTH 1
#define SCATTERED 2

readonly buffer A { A_TYPE a[]; };
readonly buffer B { B_TYPE b[]; };
uniform ivec4 a_strides, b_strides;
uniform ivec4 tiles;  // How many there are along the two batch dimensions, the rows and the columns.
uniform ivec2 a_range, b_range;  // The first position and the last.
uniform int threads, rows, columns, depth, slice_depth;

// A square of the result: its corner, its slice of the depth, and where its three matrices begin.
struct Tile { int row, column, start, stop, a_offset, b_offset, result_offset; };

Tile find_tile(int id, int side) {
    int batch = id / (tiles.z * tiles.w), start = batch / (tiles.x * tiles.y) * slice_depth;
    ivec2 at = ivec2(batch / tiles.y % tiles.x, batch % tiles.y);
    return Tile(
        id / tiles.w % tiles.z * side, id % tiles.w * side, start, min(start + slice_depth, depth),
        a_range.x + at.x * a_strides.x + at.y * a_strides.y,
        b_range.x + at.x * b_strides.x + at.y * b_strides.y,
        batch * rows * columns
    );
}

// Four elements from `at`. Past an edge they may be anything, but they come from inside the buffer.
vec4 four_of_a(int at) {
#if A_ORDER == SCATTERED
    uvec4 each = min(uvec4(at + ivec4(0, 1, 2, 3) * a_strides.z), uint(a_range.y));
    return vec4(a[each.x], a[each.y], a[each.z], a[each.w]);
#else
    return a[min(uint(at), uint(a_range.y)) >> 2];
#endif
}

vec4 four_of_b(int at) {
#if B_ORDER == SCATTERED
    uvec4 each = min(uvec4(at + ivec4(0, 1, 2, 3) * b_strides.z), uint(b_range.y));
    return vec4(b[each.x], b[each.y], b[each.z], b[each.w]);
#else
    return b[min(uint(at), uint(b_range.y)) >> 2];
#endif
}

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

// Stores a square of four blocks, `gap` apart. The loops shift values along instead of indexing them, and have
// bounds that the compiler cannot unroll: so `emit` is compiled once, and everything stays in registers.
void store(Tile tile, int row, int column, int gap, mat4 sums[4]) {
    for (int block = 0; block < 4 && row + block / 2 * gap < rows; block++) {
        int top = row + (block >> 1) * gap, left = column + (block & 1) * gap;
        mat4 lines = sums[0];
        for (int line = top; line < min(top + 4, rows) && left < columns; line++) {
            int first = tile.result_offset + line * columns + left;
#if LANES == 4
            emit(first, lines[0]);
#else
            for (int lane = 0; lane < min(4, columns - left); lane++) {
                emit(first + lane, lines[0].x);
                lines[0] = lines[0].yzwx;
            }
#endif
            lines = mat4(lines[1], lines[2], lines[3], lines[3]);
        }
        sums = mat4[4](sums[1], sums[2], sums[3], sums[3]);
    }
}

