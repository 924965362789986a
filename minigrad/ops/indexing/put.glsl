// result[keys[i]] = source[order[i]], for sorted keys. Among equal keys only the last writes, so there is no race.
layout(local_size_x = 256) in;

readonly buffer Source { T source[]; };
readonly buffer Keys { uvec2 keys[]; };
readonly buffer Order { uvec2 order[]; };
writeonly buffer Result { T result[]; };
uniform int threads, width, count;

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int i = id / width, row = int(keys[i].x);
    if (row < 0 || (i + 1 < count && row == int(keys[min(i + 1, count - 1)].x))) return;
    result[row * width + id % width] = source[int(order[i].x) * width + id % width];
}
