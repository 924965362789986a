// The gradient of a convolution's weight, with no unfolded copy. A line is one kernel row of one channel.
// Each invocation sums LINES lines of TAPS taps for OUTPUTS output channels, over one slice of the places.
layout(local_size_x = GROUP) in;

readonly buffer X { float x[]; };
readonly buffer Dy { float dy[]; };
writeonly buffer Result { float result[]; };  // (slices, groups, outputs, lines, TAPS)
uniform int threads, batch, groups, channels, outputs;  // Channels and outputs are those of one group.
uniform ivec2 tiles;  // How many there are along the outputs, and along the lines.
uniform ivec2 slice_size;  // In rows, which run on through the batch, and in columns.
uniform int slices_across, interleaved;  // So many slices in a row go to neighbouring invocations.
uniform ivec2 image, places, kernel, stride, padding, dilation;

float sums[OUTPUTS * LINES * TAPS];
float window[LINES * TAPS];
int starts[LINES];  // Where each line's row of pixels begins.
uint widths[LINES];  // Zero for a row in the padding.

// Moves the window on by one pixel, which is the one in this column.
void slide(int column) {
    for (int line = 0; line < LINES; line++) {
        for (int tap = 1; tap < TAPS; tap++) window[line * TAPS + tap - 1] = window[line * TAPS + tap];
        float pixel = x[starts[line] + clamp(column, 0, image.y - 1)];
        window[line * TAPS + TAPS - 1] = uint(column) < widths[line] ? pixel : 0.0;
    }
}

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int task = id / interleaved, lines = channels * kernel.x;
    int first_line = task % tiles.y * LINES, first_output = task / tiles.y % tiles.x * OUTPUTS;
    int group = task / (tiles.x * tiles.y) % groups;
    int slice = task / (tiles.x * tiles.y * groups) * interleaved + id % interleaved;
    ivec2 first = ivec2(slice / slices_across, slice % slices_across) * slice_size;
    ivec2 stop = min(first + slice_size, ivec2(batch * places.x, places.y));

    int planes[LINES], drops[LINES];
    for (int line = 0; line < LINES; line++) {
        int own = min(first_line + line, lines - 1);
        planes[line] = own / kernel.x;
        drops[line] = (own - planes[line] * kernel.x) * dilation.x - padding.x;
        for (int tap = 0; tap < TAPS; tap++) {
            window[line * TAPS + tap] = 0.0;
            for (int o = 0; o < OUTPUTS; o++) sums[(o * LINES + line) * TAPS + tap] = 0.0;
        }
    }

    for (int row_id = first.x; row_id < stop.x; row_id++) {
        int number = row_id / places.x, row = row_id - number * places.x, own_group = number * groups + group;
        for (int line = 0; line < LINES; line++) {
            int y = row * stride.x + drops[line];
            starts[line] = ((own_group * channels + planes[line]) * image.x + clamp(y, 0, image.x - 1)) * image.y;
            widths[line] = uint(y) < uint(image.x) ? uint(image.y) : 0u;
        }
        int next = first.y * STRIDE - padding.y;
        for (int i = 0; i < TAPS - STRIDE; i++) slide(next++);
        for (int column = first.y; column < stop.y; column++) {
            for (int i = 0; i < STRIDE; i++) slide(next++);
            for (int o = 0; o < OUTPUTS; o++) {
                int plane = own_group * outputs + min(first_output + o, outputs - 1);
                float slope = dy[(plane * places.x + row) * places.y + column];
                for (int i = 0; i < LINES * TAPS; i++) sums[o * LINES * TAPS + i] += slope * window[i];
            }
        }
    }

    // The outer loop shifts the sums along, so that its body is compiled once.
    for (int o = first_output; o < min(first_output + OUTPUTS, outputs); o++) {
        int at = (((slice * groups + group) * outputs + o) * lines + first_line) * TAPS;
        for (int i = 0; i < LINES * TAPS; i++) {
            if (first_line + i / TAPS < lines) result[at + i] = sums[i];
        }
        for (int later = 1; later < OUTPUTS; later++) {
            for (int i = 0; i < LINES * TAPS; i++) sums[(later - 1) * LINES * TAPS + i] = sums[later * LINES * TAPS + i];
        }
    }
}
