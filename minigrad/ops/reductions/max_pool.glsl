// The largest pixel of each window, and the first tap that holds it. NaN is the largest number.
// An invocation takes four windows, each of DOWN * ACROSS taps.
layout(local_size_x = 256) in;

readonly buffer X { float x[]; };
writeonly buffer Values { vec4 values[]; };
writeonly buffer Taps { uvec4 taps[]; };  // Each holds two int64s.
uniform int threads, count;
uniform ivec2 size, kernel, stride, padding;
uniform ivec4 by_columns, by_rows;  // Dividers for the places.

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    ivec4 plane = min(4 * id + ivec4(0, 1, 2, 3), count - 1), row = ivec4(0), column = ivec4(0);
    peel(plane, column, by_columns);
    peel(plane, row, by_rows);
    ivec4 top = row * stride.x - padding.x, left = column * stride.y - padding.y;

    vec4 largest = vec4(-INF);
    ivec4 chosen = max(-top, 0) * kernel.y + max(-left, 0);  // The first tap that lies in the image.
    for (int down = 0; down < DOWN; down++) {
        for (int across = 0; across < ACROSS; across++) {
            for (int lane = 0; lane < 4; lane++) {
                ivec2 wanted = ivec2(top[lane] + down, left[lane] + across), at = clamp(wanted, ivec2(0), size - 1);
                float pixel = x[(plane[lane] * size.x + at.x) * size.y + at.y];
                bool is_larger = wanted == at && sorts_before(largest[lane], pixel);
                chosen[lane] = is_larger ? down * kernel.y + across : chosen[lane];
                largest[lane] = is_larger ? pixel : largest[lane];
            }
        }
    }
    values[id] = largest;
    taps[2 * id] = uvec4(chosen.x, 0, chosen.y, 0);
    taps[2 * id + 1] = uvec4(chosen.z, 0, chosen.w, 0);
}
