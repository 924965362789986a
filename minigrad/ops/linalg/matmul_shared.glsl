// A workgroup sums a 128x128 tile, 16 deep at a time through shared memory. Each invocation keeps four 4x4
// blocks that lie 64 apart, so that neighbours read neighbouring words.
layout(local_size_x = 256) in;

shared vec4 panels[2][16][32];  // By operand, depth, and group of four lines.

void main() {
    Tile tile = find_tile(int(gl_WorkGroupID.x), 128);
    int id = int(gl_LocalInvocationID.x), across = id & 15, down = id >> 4;
    int operand = id >> 7, group = id & 31, level = (id >> 5 & 3) * 4;  // The block that this invocation loads.

    mat4 sums[4] = mat4[4](mat4(0.0), mat4(0.0), mat4(0.0), mat4(0.0));
    for (int k = tile.start; k < tile.stop; k += 16) {
        mat4 block = mat4(0.0);
        if (k + level < tile.stop) {
            block = operand == 0 ? block_of_a(tile, 4 * group, k + level) : block_of_b(tile, 4 * group, k + level);
        }
        for (int i = 0; i < 4; i++) panels[operand][level + i][group] = block[i];
        memoryBarrierShared();
        barrier();
        for (int i = 0; i < 16; i++) {
            vec4 upper = panels[0][i][down], lower = panels[0][i][down + 16];
            vec4 left = panels[1][i][across], right = panels[1][i][across + 16];
            sums[0] += outerProduct(left, upper);
            sums[1] += outerProduct(right, upper);
            sums[2] += outerProduct(left, lower);
            sums[3] += outerProduct(right, lower);
        }
        barrier();
    }
    store(tile, tile.row + 4 * down, tile.column + 4 * across, 64, sums);
}
