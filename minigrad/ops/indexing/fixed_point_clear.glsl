// The first pass of a scatter-add in fixed point: each element gets a tally of zeros.
layout(local_size_x = 256) in;

writeonly buffer Tallies { uvec4 tallies[]; };
uniform int threads;

void main() {
    if (gl_GlobalInvocationID.x < threads) tallies[gl_GlobalInvocationID.x] = uvec4(0u);
}
