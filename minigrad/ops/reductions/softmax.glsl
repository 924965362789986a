// Softmax, or its logarithm, along a short middle dimension of (outer, depth, inner): a line to each invocation.
layout(local_size_x = 64) in;

readonly buffer X { float x[]; };
writeonly buffer Result { float result[]; };
uniform int threads, depth, inner;

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int start = id / inner * depth * inner + id % inner, stop = start + depth * inner;

    float top = -INF, total = 0.0;
    for (int at = start; at < stop; at += inner) top = larger(top, x[at]);
    for (int at = start; at < stop; at += inner) total += safe_exp(x[at] - top);
    float log_total = safe_log(total);
    for (int at = start; at < stop; at += inner) {
        precise float y = LOGARITHM ? (x[at] - top) - log_total : safe_exp(x[at] - top) / total;
        result[at] = y;
    }
}
