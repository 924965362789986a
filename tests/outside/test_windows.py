"""Real windows, under Xvfb, that close while minigrad has tensors in them. No script may crash, even as it exits."""

import textwrap

import pytest

PRELUDE = """
import gc, warnings
import moderngl, numpy as np, pytest
import minigrad as mg

def computed():
    return mg.arange(300.0).to("gl") * 2

def assert_whole(x):
    assert (x + 1).tolist() == list(range(1, 600, 2))

def assert_refused(x, complaint):
    for use in x.numpy, x.exp, mg.compile(x.sum):
        with pytest.raises(RuntimeError, match=complaint + r".*detach\\(\\) before closing the window"):
            use()
"""

# Each host defines `open_window`, which gives the moderngl context, and ways to close the window.
GLFW = """
import glfw

def open_window():
    global window
    assert glfw.init()
    glfw.window_hint(glfw.CONTEXT_CREATION_API, glfw.{api}_CONTEXT_API)
    glfw.window_hint(glfw.CONTEXT_VERSION_MAJOR, 4)
    glfw.window_hint(glfw.CONTEXT_VERSION_MINOR, 3)
    glfw.window_hint(glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE)
    window = glfw.create_window(32, 32, "", None, None)
    glfw.make_context_current(window)
    return moderngl.{find}()
"""
PYGAME = """
import pygame

def open_window():
    pygame.display.init()
    pygame.display.gl_set_attribute(pygame.GL_CONTEXT_MAJOR_VERSION, 4)
    pygame.display.gl_set_attribute(pygame.GL_CONTEXT_MINOR_VERSION, 3)
    pygame.display.set_mode((32, 32), pygame.OPENGL | pygame.DOUBLEBUF)
    return moderngl.create_context()
"""
PYGLET = """
import pyglet

def open_window():
    global window
    window = pyglet.window.Window(32, 32, config=pyglet.gl.Config(major_version=4, minor_version=3))
    return moderngl.create_context()
"""
MODERNGL_WINDOW = """
import moderngl_window

def open_window():
    global window
    window = moderngl_window.get_local_window_cls("pyglet")(gl_version=(4, 3), size=(32, 32))
    return window.ctx
"""
STANDALONE = """
def open_window():
    return moderngl.create_context(standalone=True, require=430)
"""
GLFW_GLX = GLFW.format(api="NATIVE", find="create_context")
GLFW_EGL = GLFW.format(api="EGL", find="get_context")

ENDINGS = {
    "glfw.destroy_window": (GLFW_GLX, "glfw.destroy_window(window)"),
    "glfw.terminate": (GLFW_GLX, "glfw.terminate()"),
    "glfw.destroy_window on EGL": (GLFW_EGL, "glfw.destroy_window(window)"),
    "glfw.terminate on EGL": (GLFW_EGL, "glfw.terminate()"),
    "pygame.quit": (PYGAME, "pygame.quit()"),
    "pygame.display.quit": (PYGAME, "pygame.display.quit()"),
    "pyglet": (PYGLET, "window.close()"),
    "moderngl-window": (MODERNGL_WINDOW, "window.close()"),
    "release": (STANDALONE, "ctx.release()"),
}


@pytest.fixture
def script(run_python):
    def run(host, source):
        # Without -noreset, the server turns clients away for a moment after its last one has left.
        xvfb = "xvfb-run", "-a", "-s", "-screen 0 640x480x24 -noreset"
        done = run_python(PRELUDE + host + textwrap.dedent(source), prefix=xvfb)
        assert "Error" not in done.stdout + done.stderr

    return run


@pytest.mark.parametrize(("host", "close"), ENDINGS.values(), ids=ENDINGS)
def test_a_window_closes(script, host, close):
    source = f"""
        kept = computed()
        for _ in range(2):  # In time, also with tensors from before the window.
            ctx = open_window()
            mg.gl.attach(ctx)
            kept = kept + 0
            mg.gl.detach()
            assert_whole(kept)
            {close}
            assert_whole(kept)

        for _ in range(3):  # Too late. A later context often has the address of an earlier one.
            ctx = open_window()
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "attach: .* already gone")
                mg.gl.attach(ctx)
            x, dropped = computed(), computed()
            assert_whole(x)
            {close}
            assert_refused(x, "is gone")
            del dropped
            gc.collect()

            ctx = open_window()
            buffers = [ctx.buffer(np.ones(400, "f4")) for _ in range(20)]
            assert_refused(x, "is gone")
            assert ctx.error == "GL_NO_ERROR"
            assert all(buffer.read() == np.ones(400, "f4").tobytes() for buffer in buffers)
            {close}

        with pytest.warns(RuntimeWarning, match="already gone"):
            mg.gl.detach()
        assert_refused(x, "were lost")
        assert_whole(computed())

        ctx = open_window()
        mg.gl.attach(ctx)
        left_for_the_exit = computed()
        {close}
    """
    script(host, source)


@pytest.mark.parametrize("host", [GLFW_GLX, GLFW_EGL], ids=["GLX", "EGL"])
def test_another_window_is_current(script, host):
    source = """
        ctx = open_window()
        ctx.gc_mode = "auto"
        mg.gl.attach(ctx)
        first, x = window, computed()
        ctx.clear(1, 0, 0)
        open_window()
        assert_whole(x)
        glfw.make_context_current(None)
        assert_whole(x)
        glfw.make_context_current(first)
        assert ctx.screen.read() == b"\\xff\\0\\0" * 32 * 32
        ctx.clear(0, 1, 0)
        assert ctx.screen.read() == b"\\0\\xff\\0" * 32 * 32

        glfw.make_context_current(window)
        buffer = ctx.buffer(b"mine")  # It is made in the context that is current.
        glfw.destroy_window(first)
        assert_refused(x, "is gone")
        assert buffer.read() == b"mine"
        glfw.terminate()
    """
    script(host, source)


def test_pygame_keeps_its_context_when_it_sets_another_mode(script):
    source = """
        for flags in pygame.OPENGL | pygame.RESIZABLE, pygame.OPENGL | pygame.FULLSCREEN, 0:  # The last has no OpenGL.
            mg.gl.attach(open_window())
            x = computed()
            pygame.display.set_mode((640, 480), flags)
            assert_whole(x)
            mg.gl.detach()
            pygame.quit()
            assert_whole(x)
    """
    script(PYGAME, source)


def test_a_window_is_destroyed_under_a_context_that_is_still_current(script):
    source = """
        import ctypes

        mg.gl.attach(open_window())
        x = computed()
        xlib, display = ctypes.CDLL("libX11.so.6"), ctypes.c_void_p(glfw.get_x11_display())
        xlib.XDestroyWindow(display, ctypes.c_ulong(glfw.get_x11_window(window)))
        xlib.XSync(display, False)
        assert_whole(x)
        mg.gl.detach()
        assert_whole(x)
        assert_whole(computed())
    """
    script(GLFW_GLX, source)


def test_raw_names_from_pyopengl(script):
    source = """
        from OpenGL import GL

        ctx = open_window()
        ctx.gc_mode = "auto"
        mg.gl.attach(ctx)

        def new_texture(format):
            name = GL.glGenTextures(1)
            GL.glBindTexture(GL.GL_TEXTURE_2D, name)
            GL.glTexStorage2D(GL.GL_TEXTURE_2D, 1, format, 5, 3)
            return name

        pixels = (mg.arange(60) * 4).view(3, 5, 4) / 255
        for format, dtype, error in (GL.GL_RGBA32F, "f4", 0), (GL.GL_RGBA16F, "f2", 5e-4), (GL.GL_RGBA8, "f1", 1e-6):
            name = new_texture(format)
            mg.gl.to_texture(pixels, ctx.external_texture(name, (5, 3), 4, 0, dtype))
            held = GL.glGetTexImage(GL.GL_TEXTURE_2D, 0, GL.GL_RGBA, GL.GL_FLOAT)
            np.testing.assert_allclose(held.ravel(), pixels.flatten(), rtol=error)
            back = mg.gl.from_texture(ctx.external_texture(name, (5, 3), 4, 0, dtype))
            np.testing.assert_allclose(back, pixels, rtol=error)

        buffer = GL.glGenBuffers(1)
        GL.glBindBuffer(GL.GL_ARRAY_BUFFER, buffer)
        GL.glBufferData(GL.GL_ARRAY_BUFFER, np.arange(4, dtype="f4"), GL.GL_DYNAMIC_DRAW)
        doubled = mg.gl.from_buffer(ctx.external_buffer(buffer, 16), (4,)) * 2
        mg.gl.to_buffer(doubled, ctx.external_buffer(buffer, 16))
        GL.glBindBuffer(GL.GL_ARRAY_BUFFER, buffer)
        assert GL.glGetBufferSubData(GL.GL_ARRAY_BUFFER, 0, 16).view("f4").tolist() == [0, 2, 4, 6]

        volume = ctx.texture3d((5, 3, 1), 4)
        for wrong, size, complaint in [
            (name, (5, 4), "true size"),
            (name, (3, 5), "true size"),
            (999, (5, 3), "no texture named 999"),
            (volume.glo, (5, 3), "2-D"),
            (new_texture(GL.GL_RGBA32UI), (5, 3), "float or normalised"),
            (new_texture(GL.GL_DEPTH_COMPONENT24), (5, 3), "float or normalised"),
        ]:
            with pytest.raises(ValueError, match=complaint):
                mg.gl.from_texture(ctx.external_texture(wrong, size, 4, 0, "f4"))
        for wrong, complaint in (buffer, "true size"), (999, "no buffer named 999"):
            with pytest.raises(ValueError, match=complaint):
                mg.gl.from_buffer(ctx.external_buffer(wrong, 32), (8,))
        with pytest.raises(TypeError, match="ctx.external_texture"):
            mg.gl.from_texture(name)
    """
    script(GLFW_GLX, source)


def test_a_raw_name_from_pyglet(script):
    source = """
        ctx = open_window()
        mg.gl.attach(ctx)
        image = pyglet.image.Texture.create(5, 3)
        texture = ctx.external_texture(image.id, (image.width, image.height), 4, 0, "f1")
        mg.gl.to_texture(mg.arange(60).view(3, 5, 4) / 255, texture)
        assert bytes(image.get_image_data().get_bytes()) == bytes(range(60))
    """
    script(PYGLET, source)
