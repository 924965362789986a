// int64 as a uvec2, low word first. Each function wraps at 64 bits, as NumPy does.

bool is_negative64(uvec2 a) { return int(a.y) < 0; }

uvec2 add64(uvec2 a, uvec2 b) { return a + b + uvec2(0u, a.x + b.x < a.x); }

uvec2 sub64(uvec2 a, uvec2 b) { return a - b - uvec2(0u, a.x < b.x); }

uvec2 neg64(uvec2 a) { return sub64(uvec2(0u), a); }

uvec2 abs64(uvec2 a) { return is_negative64(a) ? neg64(a) : a; }

uvec2 mul64(uvec2 a, uvec2 b) {
    uint high, low;
    umulExtended(a.x, b.x, high, low);
    return uvec2(low, high + a.x * b.y + a.y * b.x);
}

bool less64(uvec2 a, uvec2 b) { return a.y == b.y ? a.x < b.x : int(a.y) < int(b.y); }

uvec2 max64(uvec2 a, uvec2 b) { return less64(a, b) ? b : a; }

uvec2 min64(uvec2 a, uvec2 b) { return less64(a, b) ? a : b; }

uvec2 int_to_int64(int n) { return uvec2(n, n >> 31); }

// GLSL leaves a shift by 32 or more undefined, so these move whole words first, and carry bits in two steps.
uvec2 shift_left64(uvec2 a, uvec2 count) {
    if (count.y != 0u || count.x > 63u) return uvec2(0u);
    uvec2 words = count.x < 32u ? a : uvec2(0u, a.x);
    uint bits = count.x & 31u;
    uint carried = (words.x >> 1) >> (31u - bits);
    return uvec2(words.x << bits, (words.y << bits) | carried);
}

uvec2 shift_right64(uvec2 a, uvec2 count) {
    uint fill = is_negative64(a) ? ~0u : 0u;
    if (count.y != 0u || count.x > 63u) return uvec2(fill);
    uvec2 words = count.x < 32u ? a : uvec2(a.y, fill);
    uint bits = count.x & 31u;
    uvec2 carried = (uvec2(words.y, fill) << 1) << (31u - bits);
    return (words >> bits) | carried;
}

// Towards zero. What does not fit becomes the lowest number.
uvec2 float_to_int64(float x) {
    if (is_nan(x) || abs(x) >= 9223372036854775808.0) return uvec2(0u, 0x80000000u);
    float high = floor(abs(x) * two_to(-32));
    precise float low = abs(x) - high * two_to(32);
    return x < 0.0 ? neg64(uvec2(low, high)) : uvec2(low, high);
}

float int64_to_float(uvec2 a) {
    uvec2 size = abs64(a);
    int shift = clamp(findMSB(size.y) + 1, 1, 31);
    // The top 32 bits, the last of which remembers whether anything was cut off, so that it rounds only once.
    uint top = (size.y << (32 - shift)) | (size.x >> shift) | uint(size.x << (32 - shift) != 0u);
    float y = size.y == 0u ? float(size.x) : is_negative64(size) ? two_to(63) : float(top) * two_to(shift);
    return is_negative64(a) ? -y : y;
}

// The quotient, rounded down, in xy, and the remainder in zw.
uvec4 divide64(uvec2 a, uvec2 b) {
    uvec2 quotient = abs64(a), divisor = abs64(b), rest = uvec2(0u);
    bool is_short = (quotient.y | divisor.y) == 0u;
    if (is_short) {
        rest.x = quotient.x % max(divisor.x, 1u);
        quotient.x /= max(divisor.x, 1u);
    }
    for (int bit = is_short ? 0 : 64; bit > 0; bit--) {
        rest = (rest << 1) | (uvec2(quotient.y, rest.x) >> 31);
        quotient = (quotient << 1) | uvec2(0u, quotient.x >> 31);
        if (rest.y == divisor.y ? rest.x >= divisor.x : rest.y > divisor.y) {
            rest = sub64(rest, divisor);
            quotient.x |= 1u;
        }
    }
    if (is_negative64(a)) rest = neg64(rest);
    if (is_negative64(a) == is_negative64(b)) return uvec4(quotient, rest);
    return rest == uvec2(0u) ? uvec4(neg64(quotient), rest) : uvec4(~quotient, add64(rest, b));
}

// The remainder with the sign of a.
uvec2 fmod64(uvec2 a, uvec2 b) {
    uvec2 rest = divide64(a, b).zw;
    return rest == uvec2(0u) || is_negative64(a) == is_negative64(b) ? rest : sub64(rest, b);
}

uvec2 pow64(uvec2 base, uvec2 exponent) {
    bool is_unit = abs64(base) == uvec2(1u, 0u);
    uvec2 product = uvec2(is_unit || !is_negative64(exponent), 0u);
    for (uvec2 left = abs64(exponent); left != uvec2(0u); left = (left >> 1) | uvec2(left.y << 31, 0u)) {
        if ((left.x & 1u) == 1u) product = mul64(product, base);
        base = mul64(base, base);
    }
    return product;
}
