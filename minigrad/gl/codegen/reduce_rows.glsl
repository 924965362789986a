// Each invocation combines one chunk of a row, which it loads in aligned fours.
layout(local_size_x = 64) in;

readonly buffer X { vec4 x[]; };
uniform int threads, offset, depth, chunks;
uniform float count;
uniform bool is_first, is_last;

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int row = offset + id / chunks * depth;
    int start = row + id % chunks * CHUNK, stop = min(start + CHUNK, row + depth);

    vec4 totals = vec4(identity());
    for (int at = start & ~3; at < stop; at += 4) {
        vec4 four = x[at >> 2];
        for (int lane = 0; lane < 4; lane++) {
            float next = combine(totals[lane], is_first ? each(four[lane]) : four[lane]);
            totals[lane] = at + lane >= start && at + lane < stop ? next : totals[lane];
        }
    }
    // This pairing gives the same bits whichever lane the row starts in.
    float total = combine(combine(totals.x, totals.z), combine(totals.y, totals.w));
    emit(id, is_last ? finish(total, count) : total);
}
