
// llvmpipe gives an invocation 65,535 loop passes in all. After that, every loop silently ends after one.
buffer MinigradReport { uint minigrad_report[]; };
uniform uint minigrad_two, minigrad_code;

void main() {
    minigrad_main();
    uint minigrad_passes = 0u;
    while (minigrad_passes < minigrad_two) minigrad_passes++;
    if (minigrad_passes != 2u) atomicCompSwap(minigrad_report[0], 0u, minigrad_code);
}
