// Times TensorFlow.js's WebGL backend in headless Chromium, on the system's own GL driver.
// Reads its workloads as JSON on standard input, and prints JSON like contestant.py.
const { execSync } = require("child_process");
const local = require("module").createRequire(process.cwd() + "/");

async function measure(importStart) {
  tf.env().set("SOFTWARE_WEBGL_ENABLED", true);
  if (!(await tf.setBackend("webgl"))) throw new Error("no WebGL");

  // Outside tidy, which would search the returned numbers for tensors.
  const read = (compute) => {
    const tensor = tf.tidy(compute);
    const values = tensor.dataSync();
    tensor.dispose();
    return values;
  };
  const trainingStep = ({ x, labels, parameters }) => {
    const variables = parameters.map((p) => tf.variable(tf.tensor(p.values, p.shape)));
    const batch = tf.tensor(x.values, x.shape);
    const classes = tf.oneHot(tf.tensor1d(labels, "int32"), variables.at(-1).size);
    const adam = tf.train.adam(1e-3, 0.9, 0.999, 1e-8);
    const loss = () => {
      let h = batch;
      for (let i = 0; i < variables.length; i += 2) h = (i ? tf.elu(h) : h).matMul(variables[i]).add(variables[i + 1]);
      return tf.losses.softmaxCrossEntropy(classes, h);
    };
    return () => read(() => adam.minimize(loss, true));
  };
  const product = ({ operands }) => {
    const [a, b] = operands.map((p) => tf.tensor(p.values, p.shape));
    return () => read(() => a.matMul(b));
  };
  const summary = (values) => values.reduce((sum, x, i) => sum + Math.abs(x) * (1 + (i % 7)), 0) / values.length;

  const report = {};
  for (const [name, data] of Object.entries(window.workloads)) {
    const work = data.operands ? product(data) : trainingStep(data);
    const results = [work()];
    const first = performance.now() - importStart;
    results.push(work(), work(), work());
    const times = Array.from({ length: 15 }, () => {
      const start = performance.now();
      work();
      return performance.now() - start;
    });
    const gl = tf.backend().gpgpu.gl;
    const renderer = gl.getParameter(gl.getExtension("WEBGL_debug_renderer_info").UNMASKED_RENDERER_WEBGL);
    report[name] = { ms: times.sort((a, b) => a - b)[7], "first ms": first, results: results.map(summary), renderer };
  }
  return report;
}

(async () => {
  const browser = await local("puppeteer-core").launch({
    executablePath: execSync("command -v chromium").toString().trim(),
    pipe: true,
    args: [
      ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
      "--use-gl=angle", "--use-angle=gl-egl", "--ignore-gpu-blocklist", "--enable-gpu",
      "--disable-quic", "--no-first-run", "--disable-background-networking",
      "--disable-component-update", "--disable-sync",
    ],
  });
  try {
    const page = await browser.newPage();
    const text = require("fs").readFileSync(0, "utf8");
    const importStart = await page.evaluate((text) => ((window.workloads = JSON.parse(text)), performance.now()), text);
    await page.addScriptTag({ path: local.resolve("@tensorflow/tfjs/dist/tf.min.js") });
    console.log(JSON.stringify(await page.evaluate(measure, importStart)));
  } finally {
    await browser.close();
  }
})();
