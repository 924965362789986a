// The reverse of unfold: each pixel sums the patch entries that were copied from it.
// Along each axis, pixel = place * stride + tap * dilation. The loops run over whichever of place and tap has the
// longer step, and solve for the other. So they pass no more often than there are taps, and for pooling once.
layout(local_size_x = 64) in;

readonly buffer X { float x[]; };
writeonly buffer Result { float result[]; };
uniform int threads;
uniform ivec2 size, places, kernel, padding;
uniform ivec2 coarse_step, coarse_count, coarse_stride, fine_step, fine_count, fine_stride;  // Strides are in x.
uniform ivec4 coarse_divider, fine_divider;  // Two multipliers, then two shifts.

// Division without the slow instruction, as in `peel`.
ivec2 quotient(ivec2 a, ivec4 divider) {
    uvec2 high, low;
    umulExtended(uvec2(a), uvec2(divider.xy), high, low);
    return ivec2((high + uvec2(a)) >> divider.zw);
}

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int line = id / size.y, plane = line / size.x, start = plane * kernel.x * kernel.y * places.x * places.y;
    ivec2 pixel = ivec2(line - plane * size.x, id - line * size.y) + padding;
    ivec2 last = min(quotient(pixel, coarse_divider), coarse_count - 1), reach = (fine_count - 1) * fine_step;

    float total = 0.0;
    for (int row = last.x; row >= 0 && pixel.x - row * coarse_step.x <= reach.x; row--) {
        for (int column = last.y; column >= 0 && pixel.y - column * coarse_step.y <= reach.y; column--) {
            ivec2 coarse = ivec2(row, column), rest = pixel - coarse * coarse_step;
            ivec2 fine = FINE_STEP_IS_ONE ? rest : quotient(rest, fine_divider);
            ivec2 at = coarse * coarse_stride + fine * fine_stride;
            if (FINE_STEP_IS_ONE || fine * fine_step == rest) total += x[start + at.x + at.y];
        }
    }
    result[id] = total;
}
