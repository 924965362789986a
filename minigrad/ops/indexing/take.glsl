// result[i] = x[index[i]], where each is a row of `width` Ts. Only rows from `low` up to `high` are in x.
layout(local_size_x = 256) in;

readonly buffer X { T x[]; };
readonly buffer Index { uvec2 index[]; };
writeonly buffer Result { T result[]; };
uniform int threads, width, low, high, x_offset, index_offset, result_offset;

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int row = int(index[index_offset + id / width].x);
    if (row < 0) result[result_offset + id] = T(missing(ELEMENT(0)));
    if (row >= low && row < high) result[result_offset + id] = x[x_offset + (row - low) * width + id % width];
}
