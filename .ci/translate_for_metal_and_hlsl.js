// Gives each shader in a file to the translator that wgpu uses on a Mac and on Windows. It refuses more than Vulkan's.
const { readFileSync } = require("node:fs");
const { pathToFileURL } = require("node:url");

import(pathToFileURL(require.resolve("naga-wasm"))).then(({ parseWgsl, validate, writeHlsl, writeMsl }) => {
  const shaders = JSON.parse(readFileSync(process.argv[2], "utf8"));
  for (const { glsl, wgsl } of shaders) {
    try {
      const module = parseWgsl(wgsl), info = validate(module);
      if (!writeMsl(module, info).includes("kernel void")) throw new Error("Metal's kernel is missing");
      if (!writeHlsl(module, info).includes("[numthreads(")) throw new Error("HLSL's kernel is missing");
      info.free();
      module.free();
    } catch (error) {
      console.error(`${glsl}\n${error.message}`);
      process.exit(1);
    }
  }
  console.log(`${shaders.length} shaders translate to Metal and HLSL`);
  process.exit(shaders.length ? 0 : 1);
});
