// Passes on the numbers from 0 up to `size`, wraps those from `low` up to 0, and reports any other.
layout(local_size_x = 64) in;

readonly buffer X { uvec2 x[]; };
writeonly buffer Result { uvec2 result[]; };
buffer Report { uint report[]; };
uniform int threads, low, size, code;
uniform uvec2 ignore;
uniform bool can_ignore;

void main() {
    uint id = gl_GlobalInvocationID.x;
    if (id >= threads) return;
    uvec2 number = x[id];
    int index = int(number.x);
    if (can_ignore && number == ignore) {
        index = -1;
    } else if (number == int_to_int64(index) && index >= low && index < size) {
        index += index < 0 ? size : 0;
    } else {
        index = -2;
        if (atomicCompSwap(report[0], 0u, uint(code)) == 0u) {
            report[2] = number.x;
            report[3] = number.y;
            report[4] = uint(size);
        }
    }
    result[id] = int_to_int64(index);
}
