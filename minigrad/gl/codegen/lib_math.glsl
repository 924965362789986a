// Float functions that are accurate and keep NaN on every driver. A shader gets only the paragraphs that it uses.
// All of this must also be valid GLSL 3.30 and ES 3.00, apart from `precise`, because to_glsl exports it.

#define INF uintBitsToFloat(0x7f800000u)

#define NAN uintBitsToFloat(0x7fc00000u)

// By the bits, because a driver may assume that there are no NaNs.
bool is_nan(float x) { return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u; }

bool is_finite(float x) { return (floatBitsToUint(x) & 0x7fffffffu) < 0x7f800000u; }

// By selection: for AVX-512, LLVM 15 can miscompile the usual merging of bits under two masks.
float with_sign_of(float size, float x) { return floatBitsToInt(x) < 0 ? -abs(size) : abs(size); }

float larger(float a, float b) { return is_nan(a) ? a : is_nan(b) ? b : max(a, b); }

float smaller(float a, float b) { return is_nan(a) ? a : is_nan(b) ? b : min(a, b); }

float two_to(int n) { return intBitsToFloat((n + 127) << 23); }

// A GPU multiplies by a reciprocal, so that 41 / 41 is 0.99999994, and 3e38 / 3e38 is 0. This divides the mantissas,
// and corrects the result by its remainder, which is exact when each factor is cut into halves of 12 bits.
float safe_div(float a, float b) {
    uvec2 bits = floatBitsToUint(vec2(a, b));
    ivec2 power = ivec2(bits >> 23) & 0xff;
    vec2 mantissa = uintBitsToFloat((bits & 0x807fffffu) | 0x3f800000u);
    precise float rough = mantissa.x / mantissa.y;
    vec2 factors = vec2(rough, mantissa.y), high = uintBitsToFloat(floatBitsToUint(factors) & 0xfffff000u);
    precise vec2 low = factors - high;
    precise float rest = mantissa.x - high.x * high.y - high.x * low.y - low.x * high.y - low.x * low.y;
    int twos = power.x - power.y;
    precise float exact = (rough + rest / mantissa.y) * two_to(twos >> 1) * two_to(twos - (twos >> 1));
    bool is_a_normal = power.x > 0 && power.x < 255, is_b_normal = power.y > 0 && power.y < 255;
    precise float special = a / (power.x == 255 && is_b_normal ? mantissa.y : b);
    return is_a_normal && is_b_normal ? exact : special;
}

vec2 safe_div2(vec2 a, vec2 b) { return vec2(safe_div(a.x, b.x), safe_div(a.y, b.y)); }

vec3 safe_div3(vec3 a, vec3 b) { return vec3(safe_div2(a.xy, b.xy), safe_div(a.z, b.z)); }

vec4 safe_div4(vec4 a, vec4 b) { return vec4(safe_div2(a.xy, b.xy), safe_div2(a.zw, b.zw)); }

// Splits e^x into 2^n * (1 + result).
float exp_parts(float x, out int n) {
    float whole = roundEven(x * 1.442695041);
    precise float r = (x - whole * 0.693359375) + whole * 2.12194440e-4;
    n = int(whole);
    // The series in pairs, which do not wait for each other.
    float z = r * r, low = 0.5 + r * (1.0 / 6.0), middle = 1.0 / 24.0 + r * (1.0 / 120.0);
    return r + z * ((low + z * middle) + (z * z) * (1.0 / 720.0 + r * (1.0 / 5040.0)));
}

float safe_exp(float x) {
    int n;
    float rest = exp_parts(clamp(x, -104.0, 89.0), n);
    // A CPU is slow at a product that underflows, and a masked softmax has many.
    precise float y = (x > -104.0 ? 1.0 + rest : 0.0) * two_to(n >> 1) * two_to(n - (n >> 1));
    return is_nan(x) ? x : y;
}

float expm1(float x) {
    int n;
    float rest = exp_parts(clamp(x, -20.0, 89.0), n);
    precise float y = (two_to(n - 1) * rest + (two_to(n - 1) - 0.5)) * 2.0;
    return is_nan(x) ? x : y;
}

// log(1 + f), for f from -0.3 to 0.42.
float log_near_one(float f) {
    float s = f / (2.0 + f), z = s * s;
    return f - s * (f - z * ((2.0 / 3.0 + z * (2.0 / 5.0)) + (z * z) * (2.0 / 7.0 + z * (2.0 / 9.0))));
}

// Splits log(x) into n * log(2) + result, for a positive x.
float log_parts(float x, out float n) {
    bool tiny = x < 1e-37;
    int bits = floatBitsToInt(tiny ? x * 16777216.0 : x), power = (bits - 0x3f3504f3) >> 23;
    n = float(power) - (tiny ? 24.0 : 0.0);
    return log_near_one(intBitsToFloat(bits - (power << 23)) - 1.0);
}

float log_or_limit(float x, float y) { return x == 0.0 ? -INF : x < 0.0 ? NAN : is_finite(x) ? y : x; }

float safe_log(float x) {
    float n, rest = log_parts(x, n);
    precise float y = (rest - n * 2.12194440e-4) + n * 0.693359375;
    return log_or_limit(x, y);
}

float safe_log2(float x) {
    float n, rest = log_parts(x, n);
    return log_or_limit(x, n + rest * 1.442695041);
}

float log1p(float x) { return x > -0.29 && x < 0.41 ? log_near_one(x) : safe_log(1.0 + x); }

// log(1 + x), for x from 0 to 1.
float log1p_of_fraction(float x) {
    bool is_large = x > 0.41;
    return log_near_one(is_large ? 0.5 * x - 0.5 : x) + (is_large ? 0.6931471806 : 0.0);
}

float safe_sqrt(float x) { return x < 0.0 ? NAN : sqrt(x); }

float safe_tanh(float x) {
    int n;
    float rest = exp_parts(2.0 * min(abs(x), 10.0), n);
    precise float grown = two_to(n) * rest + (two_to(n) - 1.0);  // expm1, without the care that other arguments need.
    float y = with_sign_of(safe_div(grown, grown + 2.0), x);
    return is_nan(x) ? x : y;
}

float logistic(float x) {
    float small = safe_exp(-abs(x));
    return (x < 0.0 ? small : 1.0) / (1.0 + small);
}

// x^y, for an x that is not negative. Whole powers of two are kept out of the exponent, where they would cost digits.
float positive_pow(float x, float y) {
    float n, rest = log_parts(x, n), rough = y * log_or_limit(x, rest + n * 0.6931471806);
    float high = uintBitsToFloat(floatBitsToUint(y) & 0xfffff000u);  // Short enough for high * n to be exact.
    bool is_in_range = abs(rough) < 104.0;
    int twos = is_in_range ? int(roundEven(rough * 1.442695041)) : 0;
    precise float left = ((high * n - float(twos)) + (y - high) * n) * 0.6931471806 + y * rest;
    precise float size = safe_exp(is_in_range ? left : rough) * two_to(twos >> 1) * two_to(twos - (twos >> 1));
    return size;
}

float safe_pow(float x, float y) {
    bool is_whole = y == floor(y), is_odd = is_whole && y * 0.5 != floor(y * 0.5);
    // Small whole powers by squaring, so that 10^2 is exactly 100.
    int n = int(min(abs(y), 128.0));
    float square = abs(x), product = 1.0;
    for (int bit = 0; bit < 7; bit++) {
        product = ((n >> bit) & 1) == 1 ? product * square : product;
        square *= square;
    }
    float size = is_whole && n < 128 ? (y < 0.0 ? 1.0 / product : product) : positive_pow(abs(x), y);
    size = x == -1.0 ? 1.0 : size;
    size = is_nan(x) || is_nan(y) || (x < 0.0 && is_finite(x) && !is_whole) ? NAN : size;
    return y == 0.0 || x == 1.0 ? 1.0 : is_odd ? with_sign_of(size, x) : size;
}

// Three words from word i of the binary fraction 1 / 2pi, which starts with a word of zeros.
uvec3 turn_bits(int i) {
    uvec3 words = uvec3(0u, 0x28be60dbu, 0x9391054au);
    words = i > 0 ? uvec3(0x28be60dbu, 0x9391054au, 0x7f09d5f4u) : words;
    words = i > 1 ? uvec3(0x9391054au, 0x7f09d5f4u, 0x7d4d3770u) : words;
    words = i > 2 ? uvec3(0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u) : words;
    return i > 3 ? uvec3(0x7d4d3770u, 0x36d8a566u, 0x4f10e410u) : words;
}

// sin(|x| + quarters * pi / 2). The angle is reduced in integers, so any finite x is fine.
float shifted_sine(float x, uint quarters) {
    uint bits = floatBitsToUint(max(abs(x), 0.5)), mantissa = (bits & 0x7fffffu) | 0x800000u;
    int place = int(bits >> 23) - 118, shift = place & 31;
    uvec3 words = turn_bits(place >> 5);
    uint high = (words.x << shift) | (words.y >> 1 >> (31 - shift));
    uint low = (words.y << shift) | (words.z >> 1 >> (31 - shift));
    uint carry = mantissa * (low >> 24), turns = mantissa * high + (carry >> 8);
    uint quadrant = (turns + 0x20000000u) >> 30;
    float fraction = (float(carry & 255u) + float(mantissa) * float(low & 0xffffffu) / 16777216.0) / 256.0;
    float r = (float(int(turns - (quadrant << 30))) + fraction) * 1.4629180793e-9;
    r = abs(x) < 0.75 ? abs(x) : r;
    quadrant = (abs(x) < 0.75 ? 0u : quadrant) + quarters;
    float z = r * r;
    float sine = r + r * z * (-1.0 / 6.0 + z * (1.0 / 120.0 + z * (-1.0 / 5040.0 + z / 362880.0)));
    float cosine = 1.0 + z * (-0.5 + z * (1.0 / 24.0 + z * (-1.0 / 720.0 + z * (1.0 / 40320.0 - z / 3628800.0))));
    float y = (quadrant & 1u) == 0u ? sine : cosine;
    y = (quadrant & 2u) == 0u ? y : -y;
    return is_finite(x) ? y : NAN;
}

float safe_sin(float x) { return shifted_sine(x, x < 0.0 ? 2u : 0u); }

float safe_cos(float x) { return shifted_sine(x, 1u); }

float safe_atan(float y, float x) {
    float low = min(abs(x), abs(y)), high = max(abs(x), abs(y));
    float t = high == 0.0 ? 0.0 : low == high ? 1.0 : safe_div(low, high);
    t /= 1.0 + sqrt(1.0 + t * t);  // Half the angle, twice, so that a short series is enough.
    t /= 1.0 + sqrt(1.0 + t * t);
    float z = t * t, a = 4.0 * t * (1.0 + z * (-1.0 / 3.0 + z * (0.2 + z * (-1.0 / 7.0 + z / 9.0))));
    a = abs(y) > abs(x) ? 1.570796327 - a : a;
    return is_nan(x) || is_nan(y) ? NAN : with_sign_of(floatBitsToInt(x) < 0 ? 3.141592654 - a : a, y);
}
float safe_atan(float x) { return safe_atan(x, 1.0); }

float safe_asin(float x) { return safe_atan(x, safe_sqrt((1.0 - x) * (1.0 + x))); }

float safe_acos(float x) { return safe_atan(safe_sqrt((1.0 - x) * (1.0 + x)), x); }

// A least-squares fit of erfc(x) e^(x^2) / t, where t = 1 / (1 + x / 2).
float erfc(float x) {
    float t = 1.0 / (1.0 + 0.5 * abs(x)), u = t - 0.5;
    float fit = 0.510791372 + u * (0.687160835 + u * (0.558939111 + u * (0.145750022 + u * (-0.171870517
        + u * (-0.103153773 + u * (0.0954769044 + u * (0.0490725573 - u * 0.0601892704)))))));
    float tail = t * fit * safe_exp(-x * x);
    return x < 0.0 ? 2.0 - tail : tail;
}

float erf(float x) {
    float z = x * x;
    float series = 1.0 + z * (-1.0 / 3.0 + z * (1.0 / 10.0 + z * (-1.0 / 42.0 + z * (1.0 / 216.0
        + z * (-1.0 / 1320.0 + z * (1.0 / 9360.0 - z / 75600.0))))));
    return abs(x) < 0.75 ? 1.128379167 * x * series : with_sign_of(1.0 - erfc(abs(x)), x);
}

// The exact remainder, with the sign of a: long division of the mantissas.
float fmod(float a, float b) {
    if (!is_finite(a) || is_nan(b) || b == 0.0) return NAN;
    if (abs(a) < abs(b)) return a;
    uvec2 bits = floatBitsToUint(abs(vec2(a, b))), power = max(bits >> 23, 1u), mantissa = bits - ((power - 1u) << 23);
    uint rest = mantissa.x % mantissa.y;
    for (int left = int(power.x - power.y); left > 0; left -= 8) rest = (rest << min(left, 8)) % mantissa.y;
    int scale = int(power.y) - 150;
    precise float size = float(rest) * two_to(scale >> 1) * two_to(scale - (scale >> 1));
    return with_sign_of(size, a);
}

float floor_remainder(float a, float b) {
    float rest = fmod(a, b);
    return rest != 0.0 && (rest < 0.0) != (b < 0.0) ? rest + b : rest;
}

float floor_quotient(float a, float b) {
    float rest = fmod(a, b);
    return b == 0.0 ? a / b : roundEven(safe_div(a - rest, b)) - float(rest != 0.0 && (rest < 0.0) != (b < 0.0));
}
