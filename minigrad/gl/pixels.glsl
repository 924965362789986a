// Between floats and the normalised bytes or half floats of a texture, one word at a time.
layout(local_size_x = 256) in;

readonly buffer X { FROM x[]; };
writeonly buffer Result { TO result[]; };
uniform int threads;

void main() {
    uint id = gl_GlobalInvocationID.x;
    if (id < threads) result[id] = CONVERT(x[id]);
}
