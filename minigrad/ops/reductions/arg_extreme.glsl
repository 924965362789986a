// One pass of argmax or argmin along the middle dimension of (outer, depth, inner): the best of each chunk of
// candidates. In the first pass every entry is a candidate. The first NaN wins, and so does the first of a tie.
layout(local_size_x = 64) in;

readonly buffer X { T x[]; };
readonly buffer Candidates { uvec2 candidates[]; };
writeonly buffer Result { uvec2 result[]; };
uniform int threads, depth, inner, count, chunks;
uniform bool largest;

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int outer = id / inner / chunks, column = id % inner, start = id / inner % chunks * CHUNK;

    int winner = -1;
    T best = T(0);
    for (int i = start; i < min(start + CHUNK, count); i++) {
#if IS_FIRST
        int entry = i;
#else
        int entry = int(candidates[(outer * count + i) * inner + column].x);
#endif
        T next = x[(outer * depth + entry) * inner + column];
        bool better = is_missing(next) || (largest ? sorts_before(best, next) : sorts_before(next, best));
        if (winner < 0 || (better && !is_missing(best))) {
            winner = entry;
            best = next;
        }
    }
    result[id] = uvec2(winner, 0);
}
