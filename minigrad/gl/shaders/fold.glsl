// The reverse of unfold: each pixel sums the patch entries that were copied from it. It visits only the places
// whose window covers it, which for pooling is one.
layout(local_size_x = 64) in;

readonly buffer X { float x[]; };
writeonly buffer Result { float result[]; };
uniform int threads;
uniform ivec2 size, places, kernel, stride, padding, dilation;

// a / b for a small a, without the slow integer division.
int quotient(int a, int b) {
    int q = int(float(a) / float(b));
    return q + int((q + 1) * b <= a) - int(q * b > a);
}

void main() {
    int id = int(gl_GlobalInvocationID.x);
    if (id >= threads) return;
    int line = id / size.y, plane = line / size.x;
    ivec2 pixel = ivec2(line - plane * size.x, id - line * size.y) + padding;
    ivec2 last = min(ivec2(quotient(pixel.x, stride.x), quotient(pixel.y, stride.y)), places - 1);
    ivec2 reach = (kernel - 1) * dilation;

    float total = 0.0;
    for (int row = last.x; row >= 0 && pixel.x - row * stride.x <= reach.x; row--) {
        int down = pixel.x - row * stride.x, tap_row = quotient(down, dilation.x);
        for (int column = last.y; column >= 0 && pixel.y - column * stride.y <= reach.y; column--) {
            int across = pixel.y - column * stride.y, tap_column = quotient(across, dilation.y);
            if (tap_row * dilation.x == down && tap_column * dilation.y == across) {
                int tap = (plane * kernel.x + tap_row) * kernel.y + tap_column;
                total += x[(tap * places.x + row) * places.y + column];
            }
        }
    }
    result[id] = total;
}
