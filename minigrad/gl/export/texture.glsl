uniform sampler2D weights;  // RGBA32F, with NEAREST filters.

vec4 fetch(int texel) { return texelFetch(weights, ivec2(uint(texel) % uint(SIDE), uint(texel) / uint(SIDE)), 0); }
