// A workgroup sums a tile of DOWN x ACROSS blocks, 16 deep at a time through shared memory. Each invocation keeps one
// 4x4 block, and so needs few enough registers for a GPU to run many at once.
layout(local_size_x = GROUP) in;

// A's lines and then b's, for each depth. The spares at the end spread the depths over the memory's banks.
const int PITCH = 4 * (DOWN + ACROSS + 1);
shared float panel[16 * PITCH];

// The line and the depth at which a group of four elements starts. Neighbours fetch neighbouring words.
ivec2 start_of(int four, int order, int blocks) {
    return order == ALONG_DEPTH ? ivec2(four >> 2, (four & 3) * 4) : ivec2(four % blocks * 4, four / blocks);
}

// Depths past the end are set to zero. They are not multiplied by zero, since they may hold NaN.
void put(vec4 four, int order, int line, int level, int depth_left) {
    for (int i = 0; i < 4; i++) {
        ivec2 at = order == ALONG_DEPTH ? ivec2(line, level + i) : ivec2(line + i, level);
        panel[at.y * PITCH + at.x] = at.y < depth_left ? four[i] : 0.0;
    }
}

vec4 get(int block, int level) {
    int at = level * PITCH + 4 * block;
    return vec4(panel[at], panel[at + 1], panel[at + 2], panel[at + 3]);
}

void main() {
    Tile tile = find_tile(int(gl_WorkGroupID.x), 4 * DOWN, 4 * ACROSS);
    int id = int(gl_LocalInvocationID.x), down = id / ACROSS, across = id % ACROSS;

    mat4 sums = mat4(0.0);
    for (int k = tile.start; k < tile.stop; k += 16) {
        for (int four = id; four < 16 * DOWN; four += GROUP) {
            ivec2 at = start_of(four, A_ORDER, DOWN);
            vec4 loaded = four_of_a(tile.a_offset + (tile.row + at.x) * a_strides.z + (k + at.y) * a_strides.w);
            put(loaded, A_ORDER, at.x, at.y, tile.stop - k);
        }
        for (int four = id; four < 16 * ACROSS; four += GROUP) {
            ivec2 at = start_of(four, B_ORDER, ACROSS);
            vec4 loaded = four_of_b(tile.b_offset + (tile.column + at.x) * b_strides.z + (k + at.y) * b_strides.w);
            put(loaded, B_ORDER, 4 * DOWN + at.x, at.y, tile.stop - k);
        }
        memoryBarrierShared();
        barrier();
        // The compiler cannot unroll the outer loop, and so does not load all 16 depths into registers at once.
        for (int level = 0; level < min(16, tile.stop - k); level += 2) {
            for (int i = 0; i < 2; i++) sums += outerProduct(get(DOWN + across, level + i), get(down, level + i));
        }
        barrier();
    }
    store_block(tile, tile.row + 4 * down, tile.column + 4 * across, sums);
}
