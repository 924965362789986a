// For a GPU: `members` invocations take turns along each chunk, and then pool their totals. The teams of `across`
// neighbouring columns are interleaved, so that neighbouring invocations read neighbouring words. Both are powers of 2.
layout(local_size_x = 256) in;

readonly buffer X { T x[]; };
uniform int offset, depth, chunks, inner, members, across;
uniform float count;
uniform bool is_first, is_last;

shared T totals[256];

void main() {
    int id = int(gl_GlobalInvocationID.x), own = int(gl_LocalInvocationID.x);
    int member = id / across & (members - 1), result = id / (across * members) * across + (id & (across - 1));
    int line = result / inner, outer = line / chunks, start = (line - outer * chunks) * CHUNK;
    int column = offset + outer * depth * inner + result - line * inner;

    T total = identity();
    int stop = result < size ? min(start + CHUNK, depth) : 0;  // The others must still reach every barrier.
    for (int row = start + member; row < stop; row += members) {
        T next = x[column + row * inner];
        total = combine(total, is_first ? each(next) : next);
    }
    totals[own] = total;
    for (int others = members / 2; others > 0; others /= 2) {
        memoryBarrierShared();
        barrier();
        if (member < others) {
            total = combine(total, totals[own + others * across]);
            totals[own] = total;
        }
    }
    if (member == 0 && result < size) emit(result, is_last ? finish(total, count) : total);
}
