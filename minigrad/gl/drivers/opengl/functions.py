"""The few GL functions and constants that moderngl lacks."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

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
QUERY = 0x82E3
TIMESTAMP = 0x8E28
TEXTURE_WIDTH = 0x1000
TEXTURE_HEIGHT = 0x1001
TEXTURE_RED_TYPE = 0x8C10
INTEGER_TYPES = (0x1404, 0x1405)  # INT and UNSIGNED_INT
COPY_READ_BUFFER = 0x8F36
BUFFER_SIZE = 0x8764
STREAM_READ = 0x88E1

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
        self.is_texture = system.function("glIsTexture", ctypes.c_bool)
        self.is_buffer = system.function("glIsBuffer", ctypes.c_bool)
        self._system = system
        self._tex_buffer_range = system.function("glTexBufferRange")
        self._get_texture = system.function("glGetTexLevelParameteriv")
        self._get_buffer = system.function("glGetBufferParameteri64v")
        self._gen_textures = system.function("glGenTextures")
        self._delete_textures = system.function("glDeleteTextures")
        self._get_integer = system.function("glGetIntegerv")
        self._get_program = system.function("glGetProgramiv")

    def new_texture(self) -> int:
        """An unused name for a texture."""
        name = ctypes.c_uint()
        self._gen_textures(1, ctypes.byref(name))
        return name.value

    def tex_buffer_range(self, texel_format: int, buffer: int, offset: int, nbytes: int) -> None:
        """Point the bound buffer texture at part of a buffer."""
        self._tex_buffer_range(TEXTURE_BUFFER, texel_format, buffer, ctypes.c_ssize_t(offset), ctypes.c_ssize_t(nbytes))

    def delete_texture(self, name: int) -> None:
        """Free a texture."""
        self._delete_textures(1, ctypes.byref(ctypes.c_uint(name)))

    def integer(self, name: int) -> int:
        """A piece of GL state."""
        result = ctypes.c_int()
        self._get_integer(name, ctypes.byref(result))
        return result.value

    def texture_property(self, name: int) -> int:
        """A fact about the largest level of the bound 2-D texture."""
        result = ctypes.c_int()
        self._get_texture(TEXTURE_2D, 0, name, ctypes.byref(result))
        return result.value

    def buffer_size(self, buffer: int) -> int:
        """The bytes in a buffer, which is left bound for copying."""
        result = ctypes.c_int64()
        self.bind_buffer(COPY_READ_BUFFER, buffer)
        self._get_buffer(COPY_READ_BUFFER, BUFFER_SIZE, ctypes.byref(result))
        return result.value

    def keep_on_host(self, buffer: int, nbytes: int) -> None:
        """Give a buffer new memory, of the kind that the host reads quickly. It is left bound for copying."""
        self.bind_buffer(COPY_READ_BUFFER, buffer)
        self._system.function("glBufferData")(COPY_READ_BUFFER, ctypes.c_ssize_t(nbytes), None, STREAM_READ)

    def new_marker(self, label: str) -> Callable[[], bool]:
        """Leave a labelled object in this context. Returns a function that tells whether the current context has it."""
        function = self._system.function
        wanted = label.encode()
        query = ctypes.c_uint()  # Unlike a buffer, a query is never shared with another context.
        function("glGenQueries")(1, ctypes.byref(query))
        name = query.value
        function("glQueryCounter")(name, TIMESTAMP)  # A name is no object until it has been used.
        function("glObjectLabel")(QUERY, name, len(wanted), wanted)
        is_query = function("glIsQuery", ctypes.c_bool)
        get_label = function("glGetObjectLabel")
        Label = ctypes.c_char * (len(wanted) + 1)  # noqa: N806

        def has_marker() -> bool:
            if not is_query(name):  # Asking for its label would then leave an error in somebody's context.
                return False
            found = Label()
            get_label(QUERY, name, len(found), None, found)
            return found.value == wanted

        return has_marker

    def workgroup_size(self, program: int) -> list[int]:
        """The three sizes of a linked compute shader's workgroups."""
        sizes = (ctypes.c_int * 3)()
        self._get_program(program, COMPUTE_WORK_GROUP_SIZE, sizes)
        return list(sizes)
