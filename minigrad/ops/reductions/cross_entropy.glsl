// The cross entropy of short rows of logits: a row to each invocation. A label of -1 gives zero.
layout(local_size_x = 64) in;

readonly buffer X { float x[]; };
readonly buffer Label { uvec2 label[]; };
writeonly buffer Result { float result[]; };
uniform int threads, classes;

void main() {
    int row = int(gl_GlobalInvocationID.x);
    if (row >= threads) return;
    int start = row * classes, stop = start + classes, chosen = int(label[row].x);

    float top = -INF, total = 0.0;
    for (int at = start; at < stop; at++) top = larger(top, x[at]);
    for (int at = start; at < stop; at++) total += safe_exp(x[at] - top);
    precise float loss = safe_log(total) - (x[start + max(chosen, 0)] - top);
    float without_label = chosen == -1 ? 0.0 : NAN;  // Below -1 is a label that was out of range.
    result[row] = chosen >= 0 ? loss : without_label;
}
