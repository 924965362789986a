// The gradient of cross_entropy: the softmax of a row, less 1 at its label. A label of -1 gives zeros.
layout(local_size_x = 64) in;

readonly buffer Dy { float dy[]; };
readonly buffer X { float x[]; };
readonly buffer Label { uvec2 label[]; };
writeonly buffer Result { float result[]; };
uniform int threads, classes;
uniform ivec2 dy_start;  // The offset and the stride.

void main() {
    int row = int(gl_GlobalInvocationID.x);
    if (row >= threads) return;
    int start = row * classes, stop = start + classes, chosen = int(label[row].x);

    float top = -INF, total = 0.0;
    for (int at = start; at < stop; at++) top = larger(top, x[at]);
    for (int at = start; at < stop; at++) total += safe_exp(x[at] - top);
    for (int at = start; at < stop; at++) {
        float surplus = safe_exp(x[at] - top) / total - float(at - start == chosen);
        result[at] = chosen >= 0 ? dy[dy_start.x + row * dy_start.y] * surplus : 0.0;
    }
}
