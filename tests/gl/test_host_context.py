"""Living inside a graphics application. Each test has a process of its own, since `attach` holds for all of it."""

import os
import shutil
import textwrap

import pytest

pytestmark = pytest.mark.opengl

HOST = """
import moderngl, numpy as np, pytest, threading
import minigrad as mg

def new_context():
    return moderngl.create_context(standalone=True, require=430, **OPTIONS)

class Scene:
    '''A textured triangle, whose bindings are made once, as a host may.'''

    def __init__(self, ctx):
        self.ctx, self.target = ctx, ctx.simple_framebuffer((16, 16))
        program = ctx.program(
            '''#version 430
            out vec2 uv;
            void main() { uv = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2; gl_Position = vec4(uv * 2 - 1, 0, 1); }''',
            '''#version 430
            layout(binding = 0) uniform sampler2D a; layout(binding = 1) uniform sampler2D b; uniform sampler2D c;
            in vec2 uv; out vec4 colour;
            void main() { colour = (texture(a, uv) + texture(b, uv) + texture(c, uv)) / 3.0; }''',
        )
        program["c"] = ctx.default_texture_unit
        self.textures = [ctx.texture((4, 4), 4, np.random.default_rng(n).bytes(64)) for n in range(3)]
        for texture, unit in zip(self.textures, (0, 1, ctx.default_texture_unit)):
            texture.use(unit)
        self.triangle, self.buffer = ctx.vertex_array(program, []), ctx.buffer(b"the host's bytes")
        self.target.use()

    def draw(self):
        self.target.clear()
        self.triangle.render(vertices=3)
        image = self.target.read()
        assert len(set(image)) > 50 and self.ctx.error == "GL_NO_ERROR"
        return image, self.buffer.read()

def train():
    model, x = mg.nn.Linear(4, 1), mg.randn(32, 4)
    optimizer = mg.optim.SGD(model.parameters(), lr=0.2)
    for _ in range(40):
        optimizer.zero_grad()
        loss = (model(x) - x[:, :1]).square().mean()
        loss.backward()
        optimizer.step()
    assert loss.item() < 1e-3
    mg.gl.empty_cache()
"""


@pytest.fixture(params=["egl", "glx"])
def host(request, run_python):
    if request.param == "glx" and not os.environ.get("CI") and not shutil.which("xvfb-run"):
        pytest.skip("xvfb-run is not installed")
    options, prefix = ({"backend": "egl"}, ()) if request.param == "egl" else ({}, ("xvfb-run", "-a"))
    return lambda source: run_python(f"OPTIONS = {options}{HOST}{textwrap.dedent(source)}", prefix=prefix)


def test_an_attached_host_draws_the_same_and_shares_buffers_and_textures(host):
    host("""
        ctx = new_context()
        ctx.gc_mode = "context_gc"
        spare = ctx.texture((4, 4), 4)
        scene = Scene(ctx)
        before = scene.draw()
        assert mg.gl.is_available()
        mg.gl.attach(ctx)
        train()
        mg.gl.to_texture(mg.gl.from_texture(scene.textures[0]), spare)
        ctx.gc()
        assert scene.draw() == before
        assert spare.read() == scene.textures[0].read()

        numbers = np.arange(6, dtype="f4")
        source, target, empty = ctx.buffer(numbers), ctx.buffer(reserve=24), mg.zeros(0)
        with mg.profile() as profile:
            x = mg.gl.from_buffer(source, (2, 3))
            x[0] += 10
            mg.gl.to_buffer(x.t(), target)
            for dtype in "f4", "f2", "f1":
                for channels in 1, 2, 3, 4:
                    texture = ctx.texture((5, 3), channels, dtype=dtype)
                    mg.gl.to_texture(mg.rand(3, 5, channels), texture)
                    assert mg.gl.from_texture(texture).shape == (3, 5, channels)
        assert not any(event.uploaded or event.downloaded for event in profile.events)
        del x
        train()
        assert source.read() == numbers.tobytes()
        assert np.frombuffer(target.read(), "f4").tolist() == [10, 3, 11, 4, 12, 5]

        pixels = np.linspace(-0.2, 1.2, 45, dtype="f4").reshape(3, 5, 3)
        for dtype, expected in ("f4", pixels), ("f1", np.round(pixels.clip(0, 1) * 255).astype("u1")):
            texture = ctx.texture((5, 3), 3, dtype=dtype)
            mg.gl.to_texture(mg.tensor(pixels), texture)
            assert texture.read() == expected.tobytes()
            np.testing.assert_allclose(mg.gl.from_texture(texture), expected / (255 if dtype == "f1" else 1), 1e-6)

        halves = np.resize(np.array([1 / 3, -2.5, 1e-7, 65519, 7e4, -np.inf, np.nan], "f4"), (3, 5, 3))
        rounded, half_texture = mg.tensor(halves).half(), ctx.texture((5, 3), 3, dtype="f2")
        for tensor in mg.tensor(halves), rounded.flip(0):
            mg.gl.to_texture(tensor, half_texture)
            np.testing.assert_array_equal(np.frombuffer(half_texture.read(), "f2"), tensor.half().flatten())
            np.testing.assert_array_equal(mg.gl.from_texture(half_texture).numpy(), tensor.half().float(), strict=True)

        for complaint, action in [
            ("24 bytes", lambda: mg.gl.from_buffer(source, (7,))),
            ("24 bytes", lambda: mg.gl.to_buffer(mg.ones(5), target)),
            ("shape", lambda: mg.gl.to_texture(mg.ones(5, 3, 3), texture)),
            ("dtype", lambda: mg.gl.from_texture(ctx.texture((2, 2), 1, dtype="i4"))),
            ("another context", lambda: mg.gl.from_buffer(new_context().buffer(numbers), (6,))),
        ]:
            with pytest.raises(ValueError, match=complaint):
                action()
        train()  # Although another context is current now.

        errors = []
        thread = threading.Thread(target=lambda: errors.append(pytest.raises(RuntimeError, train)))
        thread.start(), thread.join()
        assert "thread" in str(errors[0].value)
    """)


def test_the_hosts_pixel_layout_and_pixel_buffers_neither_matter_nor_change(run_python):
    run_python("""
        import ctypes, moderngl, numpy as np, minigrad as mg

        ctx = moderngl.create_context(standalone=True, require=430, backend="egl")
        mg.gl.attach(ctx)
        gl = ctypes.CDLL("libGL.so.1")

        def integer(name):
            result = ctypes.c_int()
            gl.glGetIntegerv(name, ctypes.byref(result))
            return result.value

        copies = []
        for dtype, largest in ("f4", 1), ("f1", 255):
            pixels = np.arange(45, dtype="f4" if dtype == "f4" else "u1").reshape(3, 5, 3)
            source, target = ctx.texture((5, 3), 3, pixels, dtype=dtype), ctx.texture((5, 3), 3, dtype=dtype)
            copies.append((source, target, pixels, (pixels / largest).astype("f4")))

        # Swap bytes, row length, skipped rows, skipped pixels, alignment, skipped images and image height.
        unpack = [0x0CF0, *range(0x0CF2, 0x0CF6), 0x806D, 0x806E]
        pack = [0x0D00, *range(0x0D02, 0x0D06), 0x806B, 0x806C]
        layout = dict(zip(unpack + pack, [1, 7, 1, 2, 8, 1, 9] * 2))
        if "GL_MESA_pack_invert" in ctx.extensions:
            layout[0x8758] = 1
        buffer = ctx.buffer(b"the host's bytes")
        for name, value in layout.items():
            gl.glPixelStorei(name, value)
        for pixel_buffer in 0x88EB, 0x88EC:
            gl.glBindBuffer(pixel_buffer, buffer.glo)

        for source, target, _, numbers in copies:
            np.testing.assert_allclose(mg.gl.from_texture(source), numbers, rtol=1e-6)
            mg.gl.to_texture(mg.tensor(numbers), target)
        assert {name: integer(name) for name in layout} == layout
        assert (integer(0x88ED), integer(0x88EF), buffer.read()) == (buffer.glo, buffer.glo, b"the host's bytes")

        for name in layout.keys() - {0x0CF5, 0x0D05}:
            gl.glPixelStorei(name, 0)
        gl.glBindBuffer(0x88EB, 0)
        assert [target.read() for _, target, _, _ in copies] == [pixels.tobytes() for _, _, pixels, _ in copies]
    """)


@pytest.mark.parametrize("first", ["", "train()"])
def test_without_attach_the_host_stays_current_and_whole(host, first):
    host(f"""
        {first}
        ctx = new_context()
        scene = Scene(ctx)
        before = scene.draw()
        train()
        assert scene.draw() == before
        assert moderngl.get_context() is ctx
        with pytest.raises(ValueError, match="attach"):
            mg.gl.from_buffer(scene.buffer, (4,))

        earlier = mg.arange(4.0).to("gl") * 2
        mg.gl.attach(ctx)
        assert scene.draw() == before
        mg.gl.to_buffer(earlier, target := ctx.buffer(reserve=16))
        assert np.frombuffer(target.read(), "f4").tolist() == [0, 2, 4, 6]
        train()
        mg.gl.detach()
        train()
        assert scene.draw() == before
    """)


def test_copies_inside_a_compiled_function_see_its_deferred_kernels(host):
    host("""
        ctx = new_context()
        mg.gl.attach(ctx)
        buffer = ctx.buffer(reserve=12)

        @mg.compile
        def there_and_back(x):
            mg.gl.to_buffer(x * 2, buffer)
            return mg.gl.from_buffer(buffer, (3,)) + 1

        assert [there_and_back(mg.full((3,), float(n))).tolist() for n in (1, 2)] == [[3] * 3, [5] * 3]
    """)


def test_an_old_context_is_refused(run_python):
    source = """
        import moderngl, minigrad as mg
        mg.gl.attach(moderngl.create_context(standalone=True, backend="egl"))
    """
    assert "need 4.3" in run_python(source, check=False, MESA_GL_VERSION_OVERRIDE="3.3").stderr
