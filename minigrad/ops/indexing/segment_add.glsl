// One level of a scatter-add without atomics. The rows are sorted, so those that go to one place are a segment, which
// runs from bounds[place] up to bounds[place + 1]. blocks[j] is the sum of `span` rows from j * span on.
// This level adds the blocks inside each segment, except those that the next covers with blocks FAN times as long.
layout(local_size_x = 64) in;

readonly buffer Total { T total[]; };
readonly buffer Bounds { uvec2 bounds[]; };
readonly buffer Blocks { T blocks[]; };
writeonly buffer Result { T result[]; };
uniform int threads, width, span;
uniform bool is_last;

vec4 plus(vec4 a, vec4 b) { return a + b; }
ELEMENT plus(ELEMENT a, ELEMENT b) { return sum_of(a, b); }

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int place = id / width, column = id - place * width;
    int start = (int(bounds[place].x) + span - 1) / span, stop = int(bounds[place + 1].x) / span;
    int head_stop = is_last ? stop : min((start + FAN - 1) / FAN * FAN, stop);
    int tail_start = max(stop / FAN * FAN, head_stop);

    T sum = total[id];
    for (int j = start; j < head_stop; j++) sum = plus(sum, blocks[j * width + column]);
    for (int j = tail_start; j < stop; j++) sum = plus(sum, blocks[j * width + column]);
    result[id] = sum;
}
