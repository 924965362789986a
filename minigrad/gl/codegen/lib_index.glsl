// Index arithmetic, and overloads for shaders that serve every dtype.

// Takes the innermost coordinate off `at` and moves `position` by it. `dim` is (size, multiplier, shift, stride):
// integer division is slow everywhere, so this multiplies by a reciprocal.
void peel(inout ivec4 at, inout ivec4 position, ivec4 dim) {
    uvec4 high, low;
    umulExtended(uvec4(at), uvec4(dim.y), high, low);
    ivec4 outer = ivec4((high + uvec4(at)) >> dim.z);
    position += (at - outer * dim.x) * dim.w;
    at = outer;
}

// The order of sort and argmax, in which NaN is the largest number.
bool sorts_before(float a, float b) { return !is_nan(a) && (is_nan(b) || a < b); }
bool sorts_before(uvec2 a, uvec2 b) { return less64(a, b); }
bool sorts_before(bool a, bool b) { return !a && b; }

bool is_missing(float a) { return is_nan(a); }
bool is_missing(uvec2 a) { return false; }
bool is_missing(bool a) { return false; }

// What an index out of range reads, until the next download raises the error.
float missing(float like) { return NAN; }
uvec2 missing(uvec2 like) { return uvec2(0u); }
bool missing(bool like) { return false; }

float sum_of(float a, float b) { return a + b; }
uvec2 sum_of(uvec2 a, uvec2 b) { return add64(a, b); }
bool sum_of(bool a, bool b) { return a || b; }
