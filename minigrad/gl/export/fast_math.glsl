// With fast_math, these take the place of their namesakes in the library. They call GLSL's own functions, and step in
// only where those are undefined for numbers that a model meets.

float larger(float a, float b) { return max(a, b); }

float smaller(float a, float b) { return min(a, b); }

float safe_div(float a, float b) { return a / b; }

float safe_exp(float x) { return exp(x); }

float expm1(float x) { return exp(x) - 1.0; }

float safe_log(float x) { return log(x); }

float safe_log2(float x) { return log2(x); }

float log1p(float x) { return log(1.0 + x); }

float log1p_of_fraction(float x) { return log(1.0 + x); }

float safe_sqrt(float x) { return sqrt(x); }

// Some drivers give NaN for a large argument.
float safe_tanh(float x) { return tanh(clamp(x, -10.0, 10.0)); }

float logistic(float x) { return 1.0 / (1.0 + exp(min(-x, 87.0))); }

// GLSL's pow is undefined for a negative x, and for 0 to the power of 0.
float safe_pow(float x, float y) {
    float size = y == 0.0 ? 1.0 : pow(abs(x), y);
    return x < 0.0 && mod(y, 2.0) == 1.0 ? -size : size;
}

float safe_sin(float x) { return sin(x); }

float safe_cos(float x) { return cos(x); }

// GLSL's atan is undefined at the origin.
float safe_atan(float y, float x) { return x == 0.0 && y == 0.0 ? 0.0 : atan(y, x); }
float safe_atan(float x) { return atan(x); }

float safe_asin(float x) { return asin(x); }

float safe_acos(float x) { return acos(x); }
