// Running totals within each chunk of the middle dimension of (outer, depth, inner).
// carry[c] is the total up to the end of chunk c.
layout(local_size_x = 64) in;

readonly buffer X { T x[]; };
readonly buffer Carry { T carry[]; };
writeonly buffer Result { T result[]; };
uniform int threads, depth, inner, chunks;

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int chunk = id / inner % chunks, line = id / inner / chunks * depth * inner + id % inner;

    T before = identity(), total = identity();
    if (chunk > 0) before = carry[id - inner];
    for (int i = chunk * CHUNK; i < min((chunk + 1) * CHUNK, depth); i++) {
        total = combine(total, x[line + i * inner]);
        result[line + i * inner] = combine(before, total);
    }
}
