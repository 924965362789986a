layout(local_size_x = GROUP) in;
uniform int threads;

void main() {
    int id = int(gl_GlobalInvocationID.x);
    // A team is a whole workgroup, so all of its members reach every barrier.
    if (TEAM > 1 || id < threads) compute(id / TEAM, id % TEAM);
}
