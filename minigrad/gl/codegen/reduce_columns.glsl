// Each invocation combines one chunk of a column, or of four neighbouring columns.
layout(local_size_x = 32) in;

readonly buffer X { T x[]; };
uniform int threads, offset, depth, chunks, inner;
uniform float count;
uniform bool is_first, is_last;

#if LANES == 4
#define LANE(four) four[lane]
#else
#define LANE(one) one
#endif

void main() {
    if (gl_GlobalInvocationID.x >= threads) return;
    int first = int(gl_GlobalInvocationID.x) * LANES;
    int outer = first / inner / chunks, chunk = first / inner % chunks;
    int column = offset + outer * depth * inner + first % inner;

    T total = T(identity());
    for (int row = chunk * CHUNK; row < min((chunk + 1) * CHUNK, depth); row++) {
        T next = x[uint(column + row * inner) / LANES];
        for (int lane = 0; lane < LANES; lane++) {
            LANE(total) = combine(LANE(total), is_first ? each(LANE(next)) : LANE(next));
        }
    }
    for (int lane = 0; lane < LANES; lane++) LANE(total) = is_last ? finish(LANE(total), count) : LANE(total);
    emit(first, total);
}
