layout(local_size_x = GROUP) in;
uniform int threads;

void main() {
    int id = int(gl_GlobalInvocationID.x);
    // A whole workgroup must reach every barrier. So a team that has no row computes the last one again.
    if (TEAM > 1 || id < threads) compute(min(id, threads - 1) / TEAM, id % TEAM);
}
