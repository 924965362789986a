// llvmpipe keeps the buffer in each binding, even a deleted one, until a later shader uses that binding.
layout(local_size_x = 1) in;

readonly buffer X { float x[]; };
writeonly buffer A { float a[]; };
writeonly buffer B { float b[]; };
writeonly buffer C { float c[]; };
writeonly buffer D { float d[]; };
uniform bool never;

void main() {
    if (!never) return;
    a[0] = x[0];
    b[0] = x[0];
    c[0] = x[0];
    d[0] = x[0];
}
