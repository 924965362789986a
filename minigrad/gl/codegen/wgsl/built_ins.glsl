// The built-in functions of GLSL that WGSL lacks, or defines otherwise.
// FLOATS, INTS, UINTS and BOOLS stand for a scalar, and in turn for each size of vector.

// By the bits, because Metal assumes that there are no such numbers.
BOOLS isnan(FLOATS x) { return greaterThan(floatBitsToUint(x) & 0x7fffffffu, UINTS(0x7f800000u)); }
BOOLS isinf(FLOATS x) { return equal(floatBitsToUint(x) & 0x7fffffffu, UINTS(0x7f800000u)); }

FLOATS mod(FLOATS x, FLOATS y) { return x - y * floor(x / y); }
FLOATS mod(FLOATS x, float y) { return x - y * floor(x / y); }

FLOATS smoothstep(FLOATS low, FLOATS high, FLOATS x) {
    FLOATS t = clamp((x - low) / (high - low), 0.0, 1.0);
    return t * t * (3.0 - 2.0 * t);
}
FLOATS smoothstep(float low, float high, FLOATS x) { return smoothstep(FLOATS(low), FLOATS(high), x); }

FLOATS modf(FLOATS x, out FLOATS whole) {
    whole = trunc(x);
    return x - whole;
}

FLOATS frexp(FLOATS x, out INTS power) {
    UINTS bits = floatBitsToUint(x);
    BOOLS is_zero = equal(bits & 0x7f800000u, UINTS(0u));
    power = mix(INTS(bits >> 23 & 0xffu) - 126, INTS(0), is_zero);
    return uintBitsToFloat(mix(bits & 0x807fffffu | 0x3f000000u, bits & 0x80000000u, is_zero));
}

FLOATS normalize(FLOATS x) { return x * inversesqrt(dot(x, x)); }
FLOATS reflect(FLOATS ray, FLOATS normal) { return ray - 2.0 * dot(normal, ray) * normal; }
FLOATS faceforward(FLOATS normal, FLOATS ray, FLOATS reference) { return dot(reference, ray) < 0.0 ? normal : -normal; }

FLOATS refract(FLOATS ray, FLOATS normal, float ratio) {
    float along = dot(normal, ray), k = 1.0 - ratio * ratio * (1.0 - along * along);
    return k < 0.0 ? FLOATS(0.0) : ratio * ray - (ratio * along + sqrt(k)) * normal;
}

UINTS uaddCarry(UINTS a, UINTS b, out UINTS carry) {
    carry = UINTS(lessThan(a + b, a));
    return a + b;
}

UINTS usubBorrow(UINTS a, UINTS b, out UINTS borrow) {
    borrow = UINTS(lessThan(a, b));
    return a - b;
}

// Long multiplication, in digits of 16 bits.
void umulExtended(UINTS a, UINTS b, out UINTS high, out UINTS low) {
    UINTS first = (a >> 16) * (b & 0xffffu) + ((a & 0xffffu) * (b & 0xffffu) >> 16);
    UINTS second = (a & 0xffffu) * (b >> 16) + (first & 0xffffu);
    high = (a >> 16) * (b >> 16) + (first >> 16) + (second >> 16);
    low = a * b;
}

void imulExtended(INTS a, INTS b, out INTS high, out INTS low) {
    UINTS unsigned_high, unsigned_low;
    umulExtended(UINTS(a), UINTS(b), unsigned_high, unsigned_low);
    high = INTS(unsigned_high) - (a >> 31 & b) - (b >> 31 & a);
    low = INTS(unsigned_low);
}

mat2 inverse(mat2 m) { return mat2(m[1].y, -m[0].y, -m[1].x, m[0].x) / determinant(m); }

mat3 inverse(mat3 m) {
    return transpose(mat3(cross(m[1], m[2]), cross(m[2], m[0]), cross(m[0], m[1]))) / determinant(m);
}

// By blocks of 2x2 minors, which are the components of s, t, u and v.
mat4 inverse(mat4 m) {
    vec3 a = m[0].xyz, b = m[1].xyz, c = m[2].xyz, d = m[3].xyz;
    vec3 s = cross(a, b), t = cross(c, d), u = a * m[1].w - b * m[0].w, v = c * m[3].w - d * m[2].w;
    mat4 rows = mat4(
        cross(b, v) + t * m[1].w, -dot(b, t),
        cross(v, a) - t * m[0].w, dot(a, t),
        cross(d, u) + s * m[3].w, -dot(d, s),
        cross(u, c) - s * m[2].w, dot(c, s)
    );
    return transpose(rows) / (dot(s, v) + dot(t, u));
}
