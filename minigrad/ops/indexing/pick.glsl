// One entry along the middle dimension of (outer, depth, inner). An index of -1 picks zero.
layout(local_size_x = 64) in;

readonly buffer X { T x[]; };
readonly buffer Index { uvec2 index[]; };
writeonly buffer Result { T result[]; };
uniform int threads, depth, inner;

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int entry = int(index[id].x);
    T picked = entry == -1 ? T(0) : missing(T(0));
    if (entry >= 0) picked = x[(id / inner * depth + entry) * inner + id % inner];
    result[id] = picked;
}
