layout(local_size_x = 256) in;

void main() {
    int first = int(gl_GlobalInvocationID.x) * LANES;
    if (first < size) emit(first);
}
