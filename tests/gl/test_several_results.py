"""A kernel can fill several outputs."""

import pytest

import minigrad as mg
from minigrad.core.op import Call
from minigrad.core.value import Value
from minigrad.gl.backend import backend

SIGNS_AND_COUNT = """
layout(local_size_x = 64) in;
readonly buffer X { float x[]; };
writeonly buffer Signs { bool result0[]; };
writeonly buffer Count { float result1[]; };
uniform int threads;
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < threads) result0[i] = x[i] < 0.0;
    if (i == 0u) result1[0] = float(threads) + 0.5;
}
"""


pytestmark = pytest.mark.usefixtures("own_registry")


def call_with_outputs(glsl, x, *specs):
    shapes, dtypes = zip(*specs, strict=True)
    op = mg.shader(glsl=glsl, shape=lambda x: shapes, returns=dtypes)(lambda x: x)
    return Call(op, [x._value], {}, op.outputs([x._value], {}))


@pytest.mark.parametrize("numbers", [[1.0, -2.0, 3.0], []])
def test_a_whole_shader_numbers_its_results(strict, numbers):
    call = call_with_outputs(SIGNS_AND_COUNT, mg.tensor(numbers), ((len(numbers),), mg.bool), ((), mg.float32))
    backend.run(call)
    assert [out.array().tolist() for out in call.outputs] == [[n < 0 for n in numbers], len(numbers) + 0.5]


def test_a_kernel_function_need_not_write_an_empty_output():
    def launch(gl, out, x):
        gl.call("neg", x, out=out[1])

    call = call_with_outputs(launch, mg.ones(2), ((0,), mg.float32), ((2,), mg.float32))
    backend.run(call)
    assert not call.out.data.is_placeholder
    assert [out.array().tolist() for out in call.outputs] == [[], [-1, -1]]


def test_a_prepared_kernel_may_store_only_some_outputs():
    x = mg.ones(3)
    call = call_with_outputs(SIGNS_AND_COUNT, x, ((3,), mg.bool), ((), mg.float32))
    for out, wanted in zip(call.outputs, [[False] * 3, 3.5], strict=True):
        backend.prepare([call], list(call.inputs), [out.data], set())(call.inputs, [{}], [out.data])
        assert out.array().tolist() == wanted


@pytest.mark.shaders
def test_it_is_neither_fused_nor_called_by_another_kernel():
    call = call_with_outputs(mg.get_kernel("neg", "gl"), mg.ones(3), ((3,), mg.float32), ((3,), mg.float32))
    after = Call(mg.get_op("neg"), [call.out], {}, [Value(call.out.data.placeholder())])
    assert backend.can_fuse([after, after], 2)
    assert not backend.can_fuse([call, after], 2)

    outer = mg.shader(glsl=lambda gl, out, x: gl.call(call.op, x), shape=lambda x: x.shape)(lambda x: x)
    with pytest.raises(TypeError, match="has several outputs"):
        outer(mg.ones(3))
