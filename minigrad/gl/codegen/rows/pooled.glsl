shared T TOTALS[TEAM];

// The total of the whole team, from that of each member.
T POOLED(T own, int member) {
    TOTALS[member] = own;
    for (int others = TEAM / 2; others > 0; others /= 2) {
        memoryBarrierShared();
        barrier();
        if (member < others) TOTALS[member] = COMBINE(TOTALS[member], TOTALS[member + others]);
    }
    memoryBarrierShared();
    barrier();
    return TOTALS[0];
}
