// From images (planes, height, width) to patches (planes, taps, places). Pairs are (vertical, horizontal).
// Each invocation copies one tap for CHUNK places of a row.
layout(local_size_x = 64) in;

readonly buffer X { float x[]; };
writeonly buffer Result { float result[]; };
uniform int threads, pieces;
uniform ivec2 size, places, kernel, stride, padding, dilation;
uniform float fill;

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int line = id / pieces, start = id % pieces * CHUNK;
    int tap = line / places.x % (kernel.x * kernel.y), plane = line / places.x / (kernel.x * kernel.y);
    int row = line % places.x * stride.x + tap / kernel.y * dilation.x - padding.x;
    int left = tap % kernel.y * dilation.y - padding.y;

    for (int place = start; place < min(start + CHUNK, places.y); place++) {
        int column = left + place * stride.y;
        float pixel = fill;
        if (row >= 0 && row < size.x && column >= 0 && column < size.y) {
            pixel = x[(plane * size.x + row) * size.y + column];
        }
        result[line * places.y + place] = pixel;
    }
}
