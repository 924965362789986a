
// `bound` holds the number of elements, and the code by which to report an index outside them.
buffer MinigradIndexReport { int minigrad_index_report[]; };

int minigrad_checked(int index, ivec2 bound) {
    if (index >= 0 && index < bound.x) return index;
    if (atomicCompSwap(minigrad_index_report[0], 0, bound.y) == 0) {
        minigrad_index_report[2] = index;
        minigrad_index_report[3] = index >> 31;
        minigrad_index_report[4] = bound.x;
    }
    return 0;
}
