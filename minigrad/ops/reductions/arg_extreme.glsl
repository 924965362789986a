// One pass of argmax or argmin along the middle dimension of (outer, depth, inner): the best of each chunk of
// candidates. In the first pass every entry is a candidate. The first NaN wins, and so does the first of a tie.
layout(local_size_x = 64) in;

readonly buffer X { T x[]; };
readonly buffer Candidates { uvec2 candidates[]; };
writeonly buffer Result { uvec2 result[]; };
uniform int threads, depth, inner, count, chunks;
uniform bool largest;

bool beats(T a, T b) {
    if (is_missing(b)) return false;
    return is_missing(a) || (largest ? sorts_before(b, a) : sorts_before(a, b));
}

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int outer = id / inner / chunks, column = id % inner, chunk = id / inner % chunks;

    int winner = -1;
    T best = T(0);
#if INTERLEAVED
    for (int i = chunk; i < count; i += chunks) {
#else
    for (int i = chunk * CHUNK; i < min((chunk + 1) * CHUNK, count); i++) {
#endif
#if IS_FIRST
        int entry = i;
#else
        int entry = int(candidates[(outer * count + i) * inner + column].x);
#endif
        T next = x[(outer * depth + entry) * inner + column];
        if (winner < 0 || beats(next, best) || (entry < winner && !beats(best, next))) {
            winner = entry;
            best = next;
        }
    }
    result[id] = uvec2(winner, 0);
}
