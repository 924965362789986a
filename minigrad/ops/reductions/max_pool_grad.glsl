// Each pixel sums the gradients of the windows that chose it. At most DOWN * ACROSS windows hold one pixel.
layout(local_size_x = 256) in;

readonly buffer Dy { float dy[]; };
readonly buffer Taps { uvec2 taps[]; };
uniform ivec2 places, kernel, stride, padding, overlap;
uniform ivec4 by_width, by_height, by_stride_down, by_stride_across;  // Dividers.

float share(int plane, ivec2 place, ivec2 tap) {
    int at = (plane * places.x + clamp(place.x, 0, places.x - 1)) * places.y + clamp(place.y, 0, places.y - 1);
    bool is_window = all(lessThan(uvec2(place), uvec2(places))), is_chosen = int(taps[at].x) == tap.x * kernel.y + tap.y;
    float slope = dy[at];
    return is_window && is_chosen && tap.y < kernel.y ? slope : 0.0;
}

void main() {
    int first = int(gl_GlobalInvocationID.x) * LANES;
    if (first >= size) return;
    ivec4 plane = min(first + ivec4(0, 1, 2, 3), size - 1), row = ivec4(padding.x), column = ivec4(padding.y);
    peel(plane, column, by_width);
    peel(plane, row, by_height);
    ivec4 down = ivec4(0), across = ivec4(0);  // The tap, in the last window that starts at or before the pixel.
    peel(row, down, by_stride_down);
    peel(column, across, by_stride_across);

    vec4 total = vec4(0.0);
    for (int up = 0; up < DOWN; up++) {
        for (int back = 0; back < ACROSS; back++) {
            for (int lane = 0; lane < LANES; lane++) {
                ivec2 place = ivec2(row[lane], column[lane]) - ivec2(up, back);
                total[lane] += share(plane[lane], place, ivec2(down[lane], across[lane]) + ivec2(up, back) * stride);
            }
        }
    }
#if LANES == 4
    emit(first, total);
#else
    emit(first, total.x);
#endif
}
