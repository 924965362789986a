shared T TOTALS[GROUP_SIZE];

// The total of the whole team, from that of each member.
T POOLED(T own, int member) {
    int at = int(gl_LocalInvocationID.x);
    TOTALS[at] = own;
    for (int others = TEAM / 2; others > 0; others /= 2) {
        memoryBarrierShared();
        barrier();
        if (member < others) TOTALS[at] = COMBINE(TOTALS[at], TOTALS[at + others]);
    }
    memoryBarrierShared();
    barrier();
    return TOTALS[at - member];
}
