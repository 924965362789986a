layout(local_size_x = 64) in;

void main() {
    copy(ivec4(gl_GlobalInvocationID.x) * LANES);
}
