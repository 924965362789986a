// A convolution with no unfolded copy. Each invocation sums 4 * RUNS places of one row, for 4 * QUADS output channels.
// Along the row there are TAPS taps, and places are STRIDE apart. Neighbouring windows share the pixels it loads.
layout(local_size_x = GROUP) in;

readonly buffer X { float x[]; };
readonly buffer Weight { vec4 weight[]; };  // (groups, channels, kernel rows, TAPS, outputs in whole tiles)
uniform int threads, groups, channels, outputs;  // Channels and outputs are those of one group.
uniform ivec2 tiles;  // How many there are along the outputs, and along a row.
uniform ivec2 image, places, kernel, stride, padding, dilation;

const int SPAN = (4 * RUNS - 1) * STRIDE + TAPS;

float pixels[SPAN];
mat4 sums[QUADS * RUNS];  // Each column is four places of one output.

// ADD_EACH_TAP calls this for every tap, since a compiler would not unroll so long a loop.
void add_tap(int tap, int at) {
    for (int quad = 0; quad < QUADS; quad++) {
        vec4 weights = weight[at + tap * tiles.x * QUADS + quad];
        for (int run = 0; run < RUNS; run++) {
            int i = 4 * run * STRIDE + tap;
            vec4 four = vec4(pixels[i], pixels[i + STRIDE], pixels[i + 2 * STRIDE], pixels[i + 3 * STRIDE]);
            sums[quad * RUNS + run] += outerProduct(four, weights);
        }
    }
}

// The loops shift values along instead of indexing them, as in matmul.glsl.
void store(int first, int outputs_left, int places_left) {
    for (int block = 0; block < QUADS * RUNS && block / RUNS * 4 < outputs_left; block++) {
        int top = block / RUNS * 4, left = block % RUNS * 4;
        mat4 lines = sums[0];
        for (int line = top; line < min(top + 4, outputs_left) && left < places_left; line++) {
            int at = first + line * places.x * places.y + left;
#if LANES == 4
            emit(at, lines[0]);
#else
            for (int lane = 0; lane < min(4, places_left - left); lane++) {
                emit(at + lane, lines[0].x);
                lines[0] = lines[0].yzwx;
            }
#endif
            lines = mat4(lines[1], lines[2], lines[3], lines[3]);
        }
        for (int i = 1; i < QUADS * RUNS; i++) sums[i - 1] = sums[i];
    }
}

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int row_id = id / tiles.y, column = (id - row_id * tiles.y) * 4 * RUNS;
    int tile_id = row_id / places.x, row = row_id - tile_id * places.x;
    int group_id = tile_id / tiles.x, tile = tile_id - group_id * tiles.x;
    ivec2 corner = ivec2(row, column) * stride - padding;

    for (int i = 0; i < QUADS * RUNS; i++) sums[i] = mat4(0.0);
    int quads = tiles.x * QUADS;
    int at = group_id % groups * channels * kernel.x * TAPS * quads + tile * QUADS;
    int plane = group_id * channels, kernel_row = 0;
    for (int line = 0; line < channels * kernel.x; line++) {
        int y = corner.x + kernel_row * dilation.x;
        int start = (plane * image.x + clamp(y, 0, image.x - 1)) * image.y;
        uint width = uint(y) < uint(image.x) ? uint(image.y) : 0u;
        for (int i = 0; i < SPAN; i++) {
            float pixel = x[start + clamp(corner.y + i, 0, image.y - 1)];
            pixels[i] = uint(corner.y + i) < width ? pixel : 0.0;
        }
        ADD_EACH_TAP
        at += TAPS * quads;
        plane += int(kernel_row + 1 == kernel.x);
        kernel_row = kernel_row + 1 == kernel.x ? 0 : kernel_row + 1;
    }
    int first_output = tile * 4 * QUADS;
    int first = ((group_id * outputs + first_output) * places.x + row) * places.y + column;
    store(first, outputs - first_output, places.y - column);
}
