// Softmax, or its logarithm, along a short middle dimension of (outer, depth, inner): a line to each invocation.
// A line whose elements are neighbours is loaded in fours, and then `depth` counts those.
layout(local_size_x = 64) in;

#if LANES == 4
#define Lanes vec4
#define LANE(values, lane) values[lane]
#else
#define Lanes float
#define LANE(values, lane) values
#endif

readonly buffer X { Lanes x[]; };
writeonly buffer Result { Lanes result[]; };
uniform int threads, depth, inner;

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int start = id / inner * depth * inner + id % inner, stop = start + depth * inner;

    float top = -INF, total = 0.0;
    for (int at = start; at < stop; at += inner) {
        Lanes values = x[at];
        for (int lane = 0; lane < LANES; lane++) top = larger(top, LANE(values, lane));
    }
    for (int at = start; at < stop; at += inner) {
        Lanes shifted = x[at] - top;
        for (int lane = 0; lane < LANES; lane++) total += safe_exp(LANE(shifted, lane));
    }
    float log_total = safe_log(total);
    for (int at = start; at < stop; at += inner) {
        precise Lanes y = x[at] - top;
        for (int lane = 0; lane < LANES; lane++) {
            LANE(y, lane) = LOGARITHM ? LANE(y, lane) - log_total : safe_exp(LANE(y, lane)) / total;
        }
        result[at] = y;
    }
}
