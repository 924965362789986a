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

# How pixels lie in memory when a texture is written (unpack) or read (pack), with the values for tight rows.
PIXEL_STORE = {
    0x0CF0: 0,  # UNPACK_SWAP_BYTES
    0x0CF2: 0,  # UNPACK_ROW_LENGTH
    0x0CF3: 0,  # UNPACK_SKIP_ROWS
    0x0CF4: 0,  # UNPACK_SKIP_PIXELS
    0x0CF5: 1,  # UNPACK_ALIGNMENT
    0x806D: 0,  # UNPACK_SKIP_IMAGES
    0x806E: 0,  # UNPACK_IMAGE_HEIGHT
    0x0D00: 0,  # PACK_SWAP_BYTES
    0x0D02: 0,  # PACK_ROW_LENGTH
    0x0D03: 0,  # PACK_SKIP_ROWS
    0x0D04: 0,  # PACK_SKIP_PIXELS
    0x0D05: 1,  # PACK_ALIGNMENT
    0x806B: 0,  # PACK_SKIP_IMAGES
    0x806C: 0,  # PACK_IMAGE_HEIGHT
}
PACK_INVERT_MESA = 0x8758

# Each target of a pixel buffer, with the name of the state that says which buffer is bound to it.
PIXEL_BUFFERS = {
    0x88EB: 0x88ED,  # PIXEL_PACK_BUFFER
    0x88EC: 0x88EF,  # PIXEL_UNPACK_BUFFER
}


class Functions:
    """Raw GL, for the context that is current when this is made."""

    def __init__(self, system: WindowSystem) -> None:
        # No argument types are declared: ctypes passes Python's ints as C's anyway, and twice as fast without them.
        self.flush = system.function("glFlush")
        self.use_program = system.function("glUseProgram")
        self.active_texture = system.function("glActiveTexture")
        self.bind_texture = system.function("glBindTexture")
        self.bind_buffer = system.function("glBindBuffer")
        self.pixel_store = system.function("glPixelStorei")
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
