// One level of a scatter-add without atomics. Keys are sorted, so the rows that go to one place are a segment.
// blocks[j] is the sum of `span` rows from j * span on. This level adds the blocks inside each segment,
// except those that the next level covers with blocks FAN times as long.
layout(local_size_x = 64) in;

readonly buffer Total { T total[]; };
readonly buffer Keys { uvec2 keys[]; };
readonly buffer Blocks { T blocks[]; };
writeonly buffer Result { T result[]; };
uniform int threads, width, count, span;
uniform bool is_last;

int first_at_least(int key) {
    int low = 0, high = count;
    while (low < high) {
        int middle = (low + high) >> 1;
        if (int(keys[middle].x) < key) low = middle + 1; else high = middle;
    }
    return low;
}

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int start = (first_at_least(id / width) + span - 1) / span, stop = first_at_least(id / width + 1) / span;
    int head_stop = is_last ? stop : min((start + FAN - 1) / FAN * FAN, stop);
    int tail_start = max(stop / FAN * FAN, head_stop);

    T sum = total[id];
    for (int j = start; j < head_stop; j++) sum = sum_of(sum, blocks[j * width + id % width]);
    for (int j = tail_start; j < stop; j++) sum = sum_of(sum, blocks[j * width + id % width]);
    result[id] = sum;
}
