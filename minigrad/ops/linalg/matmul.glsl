// What all matmul kernels share: finding a tile, loading from its operands, and storing its 4x4 blocks.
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

// A rectangle of the result: its corner, its slice of the depth, and where its three matrices begin.
struct Tile { int row, column, start, stop, a_offset, b_offset, result_offset; };

Tile find_tile(int id, int height, int width) {
    int batch = id / (tiles.z * tiles.w), start = batch / (tiles.x * tiles.y) * slice_depth;
    ivec2 at = ivec2(batch / tiles.y % tiles.x, batch % tiles.y);
    return Tile(
        id / tiles.w % tiles.z * height, id % tiles.w * width, start, min(start + slice_depth, depth),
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

// The loops shift values along instead of indexing them, and have bounds that the compiler cannot unroll: so `emit` is
// compiled once, and everything stays in registers.
void store_block(Tile tile, int top, int left, mat4 lines) {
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
}

