"""Opening a page in headless Chromium, on the system's own GL driver."""

import html
import json
import os
import re
import subprocess
from pathlib import Path

FLAGS = [
    *["--headless", "--use-gl=angle", "--use-angle=gl-egl", "--ignore-gpu-blocklist", "--enable-gpu"],
    *["--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update"],
    "--disable-sync",
]
if os.getuid() == 0:
    FLAGS.append("--no-sandbox")  # Chromium's sandbox refuses to run as root.

REPORT = """
<script>
{
  const gl = document.createElement("canvas").getContext("webgl2");
  const report = { renderer: gl.getParameter(gl.getExtension("WEBGL_debug_renderer_info").UNMASKED_RENDERER_WEBGL) };
  try {
    report.value = EXPRESSION;
  } catch (error) {
    report.error = String(error);
  }
  document.documentElement.replaceChildren(document.createElement("output"));
  document.querySelector("output").textContent = JSON.stringify(report);
}
</script>
"""


def evaluate(page, expression, folder):
    """The value of a JavaScript expression, once the scripts of a page have run."""
    path = folder / "opened.html"
    path.write_text(page + REPORT.replace("EXPRESSION", expression), "utf-8")
    command = ["chromium", *FLAGS, f"--user-data-dir={folder / 'profile'}", "--dump-dom", path.as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
    found = re.search("<output>(.*)</output>", done.stdout)
    assert found, done.stderr
    report = json.loads(html.unescape(found[1]))
    assert "SwiftShader" not in report["renderer"], "SwiftShader computes everything in highp, which hides faults"
    assert "error" not in report, report["error"]
    return report["value"]


def draw(jobs, folder):
    """Run fragment shaders in WebGL2, as draw.js describes."""
    script = Path(__file__).with_name("draw.js").read_text("utf-8")
    return evaluate(f"<!doctype html><script>{script}</script>", f"{json.dumps(jobs)}.map(draw)", folder)
