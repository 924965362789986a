"""The few GL functions and constants that moderngl lacks."""

from __future__ import annotations

import ctypes

from minigrad.gl.drivers.opengl.native import WindowSystem

TEXTURE_2D = 0x0DE1
TEXTURE_BINDING_2D = 0x8069
COMPUTE_WORK_GROUP_SIZE = 0x8267
TEXTURE0 = 0x84C0
ACTIVE_TEXTURE = 0x84E0
CURRENT_PROGRAM = 0x8B8D
TEXTURE_BUFFER = 0x8C2A
R32UI = 0x8236
RG32UI = 0x823C
RGBA32UI = 0x8D70


class Functions:
    """Raw GL, for the context that is current when this is made."""

    def __init__(self, system: WindowSystem) -> None:
        # No argument types are declared: ctypes passes Python's ints as C's anyway, and twice as fast without them.
        self.flush = system.function("glFlush")
        self.use_program = system.function("glUseProgram")
        self.active_texture = system.function("glActiveTexture")
        self.bind_texture = system.function("glBindTexture")
        self.tex_buffer = system.function("glTexBuffer")
        self._gen_textures = system.function("glGenTextures")
        self._delete_textures = system.function("glDeleteTextures")
        self._get_integer = system.function("glGetIntegerv")
        self._get_program = system.function("glGetProgramiv")

    def new_texture(self) -> int:
        """An unused name for a texture."""
        name = ctypes.c_uint()
        self._gen_textures(1, ctypes.byref(name))
        return name.value

    def delete_texture(self, name: int) -> None:
        """Free a texture."""
        self._delete_textures(1, ctypes.byref(ctypes.c_uint(name)))

    def integer(self, name: int) -> int:
        """A piece of GL state."""
        result = ctypes.c_int()
        self._get_integer(name, ctypes.byref(result))
        return result.value

    def workgroup_size(self, program: int) -> list[int]:
        """The three sizes of a linked compute shader's workgroups."""
        sizes = (ctypes.c_int * 3)()
        self._get_program(program, COMPUTE_WORK_GROUP_SIZE, sizes)
        return list(sizes)
