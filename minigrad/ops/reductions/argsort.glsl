// One pass of a stable merge sort along the middle dimension of (outer, depth, inner). Runs of `run` entries are
// sorted already. Each entry finds its place among WAYS runs by a binary search in each.
layout(local_size_x = 64) in;

readonly buffer X { T x[]; };
readonly buffer Order { uvec2 order[]; };
writeonly buffer Result { uvec2 result[]; };
uniform int threads, depth, inner, run;
uniform bool descending;

int entry_at(int line, int place) {
    if (run == 1) return place;
    return int(order[line + place * inner].x);
}

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int place = id / inner % depth, line = id - place * inner, entry = entry_at(line, place);
    T own = x[line + entry * inner];

    int first = place / run / WAYS * WAYS * run, target = first;
    for (int start = first; start < depth && start - first < WAYS * run; start += run) {
        int low = start, high = min(start + run, depth);
        while (low < high) {
            int middle = (low + high) >> 1, rival = entry_at(line, middle);
            T other = x[line + rival * inner];
            bool below = sorts_before(other, own), above = sorts_before(own, other);
            bool is_tie = below == above;
            bool rival_is_first = is_tie ? rival < entry : below != descending;
            if (rival_is_first) low = middle + 1; else high = middle;
        }
        target += low - start;
    }
    result[line + target * inner] = uvec2(entry, 0);
}
