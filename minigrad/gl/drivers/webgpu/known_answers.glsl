// Each result is a question whose answer known_answers.py knows. The inputs come from a buffer, so that the GPU
// computes them, and not the compiler.
layout(local_size_x = 4) in;

readonly buffer X { float x[]; };  // 0, 1, 41, 3e38, and then a 4x4 matrix.
writeonly buffer Result { float result[]; };

shared vec4 lines[4];

void main() {
    int id = int(gl_LocalInvocationID.x);
    lines[id] = vec4(x[4 + 4 * id], x[5 + 4 * id], x[6 + 4 * id], x[7 + 4 * id]);
    memoryBarrierShared();
    barrier();
    vec4 product = mat4(lines[0], lines[1], lines[2], lines[3]) * lines[id];
    for (int lane = 0; lane < 4; lane++) result[14 + 4 * id + lane] = product[lane];
    if (id > 0) return;

    float zero = x[0], one = x[1], nan = zero / zero;
    result[0] = float(is_nan(nan));
    result[1] = float(is_nan(larger(one, nan)) && is_nan(safe_exp(nan + one)));
    result[2] = float(nan < one || nan >= one || nan == one);
    result[3] = x[3] * x[2];

    result[4] = safe_div(x[2], x[2]);
    result[5] = safe_div(x[3], x[3]);
    result[6] = safe_div(-one, zero);
    result[7] = floor_quotient(x[2] * 7.0, x[2]);

    uvec2 large = add64(float_to_int64(x[2] * 1073741824.0), uvec2(~0u, 0u));
    result[8] = float(large.y);
    result[9] = float(mul64(large, float_to_int64(x[2])).y);
    result[10] = int64_to_float(divide64(neg64(large), uvec2(0u, 1u)).xy);
    result[11] = float(less64(neg64(large), large));

    precise float big = x[2] * 16777216.0, lost = one - ((big + one) - big);
    precise float infinite = x[3] * x[2], gap = infinite - infinite;
    result[12] = lost;
    result[13] = float(is_nan(gap));
}
