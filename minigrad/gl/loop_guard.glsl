
// llvmpipe gives an invocation 65,535 loop passes in all. After that, every loop ends after one, without a word.
buffer GuardReport { uint guard_report[]; };
uniform uint guard_two, guard_code;

void main() {
    guarded_main();
    uint guard_passes = 0u;
    while (guard_passes < guard_two) guard_passes++;
    if (guard_passes != 2u) atomicCompSwap(guard_report[0], 0u, guard_code);
}
