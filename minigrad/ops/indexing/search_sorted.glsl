// How many of the `depth` sorted entries of a line are smaller than each of its `count` values.
layout(local_size_x = 64) in;

readonly buffer Lines { T lines[]; };
readonly buffer Values { T values[]; };
writeonly buffer Result { uvec2 result[]; };
uniform int threads, depth, count;

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    T value = values[id];
    int start = id / count * depth, low = 0, high = depth;
    while (low < high) {
        int middle = (low + high) >> 1;
        if (sorts_before(lines[start + middle], value)) low = middle + 1; else high = middle;
    }
    result[id] = uvec2(low, 0);
}
