"""Exchanges tensors between NumPy, JAX and the library built from peer.cpp, whose path is the argument."""

import ctypes
import gc
import sys
import unittest
import weakref

import numpy as np

library = ctypes.CDLL(sys.argv.pop(1))
library.is_versioned.restype = ctypes.c_bool
for function in (library.export_newest, library.export_legacy, library.held_address):
    function.restype = ctypes.c_void_p
for function in (library.hold_newest, library.hold_legacy, library.squares):
    function.restype = ctypes.c_char_p
VERSIONED = library.is_versioned()

api = ctypes.pythonapi
api.PyCapsule_New.restype = ctypes.py_object
api.PyCapsule_New.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p]
api.PyCapsule_GetPointer.restype = ctypes.c_void_p
api.PyCapsule_GetPointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
api.PyCapsule_SetName.argtypes = [ctypes.py_object, ctypes.c_char_p]

# A capsule keeps only the address of its name.
NAMES = {True: b"dltensor_versioned", False: b"dltensor"}
USED = {True: b"used_dltensor_versioned", False: b"used_dltensor"}


class Exported:
    def __init__(self, pointer, versioned):
        self.capsule = api.PyCapsule_New(pointer, NAMES[versioned], None)

    def __dlpack__(self, **_):
        return self.capsule

    def __dlpack_device__(self):
        return 1, 0


def second_shard(versioned):
    address = ctypes.c_void_p()
    pointer = (library.export_newest if versioned else library.export_legacy)(ctypes.byref(address))
    return Exported(pointer, versioned), address.value


def open_capsule(array, versioned):
    capsule = array.__dlpack__(max_version=(1, 0)) if versioned else array.__dlpack__()
    return capsule, ctypes.c_void_p(api.PyCapsule_GetPointer(capsule, NAMES[versioned]))


def hold(array, versioned=VERSIONED):
    capsule, pointer = open_capsule(array, versioned)
    api.PyCapsule_SetName(capsule, USED[versioned])
    return (library.hold_newest if versioned else library.hold_legacy)(pointer)


class Peers(unittest.TestCase):
    def tearDown(self):
        library.drop_held()

    def test_numpy_reads_a_shard_in_place(self):
        for versioned in {VERSIONED, False}:
            exported, address = second_shard(versioned)
            array = np.from_dlpack(exported)
            self.assertEqual(array.ctypes.data, address)
            self.assertEqual(array.dtype, np.float32)
            self.assertEqual(array.tolist(), [[6, 7, 8], [9, 10, 11]])
            self.assertTrue(array.flags.writeable or not versioned)

    def test_an_array_keeps_numpys_memory_until_it_is_dropped(self):
        for versioned in {VERSIONED, False}:
            array = np.zeros((4, 3), np.float32)
            self.assertIsNone(hold(array[1:], versioned))
            self.assertEqual(library.held_address(), array[1:].ctypes.data)
            ctypes.c_float.from_address(library.held_address()).value = 5
            self.assertEqual(array[1, 0], 5)
            alive = weakref.ref(array)
            del array
            gc.collect()
            self.assertIsNotNone(alive())
            library.drop_held()
            self.assertIsNone(alive())

    def test_vmap_reads_a_strided_vector_and_returns_one(self):
        capsule, pointer = open_capsule(np.arange(7.0)[1::2], VERSIONED)
        result = ctypes.c_void_p()
        self.assertIsNone(library.squares(pointer, ctypes.byref(result)))
        self.assertEqual(np.from_dlpack(Exported(result, VERSIONED)).tolist(), [1, 9, 25])
        del capsule

    def test_what_does_not_fit_is_named_and_released(self):
        array = np.zeros((4, 3), np.float32)
        before = sys.getrefcount(array)
        self.assertIn(b"dtype complex64", hold(array.astype(np.complex64)))
        self.assertIn(b"rank 1", hold(array[0]))
        self.assertIn(b"strides (1, 3)", hold(array.T))
        self.assertIn(b"stride -3", hold(array[::-1]))
        if VERSIONED:
            array.flags.writeable = False
            self.assertIn(b"read-only", hold(array))
        self.assertEqual(sys.getrefcount(array), before)

    @unittest.skipUnless(VERSIONED, "one header is enough for the slow import")
    def test_jax_shares_memory_both_ways(self):
        import jax

        exported, address = second_shard(False)
        array = jax.dlpack.from_dlpack(exported, copy=False)
        self.assertEqual(array.unsafe_buffer_pointer(), address)
        self.assertEqual(array.tolist(), [[6, 7, 8], [9, 10, 11]])
        ones = jax.device_put(np.ones((2, 3), np.float32))
        self.assertIsNone(hold(ones, False))
        self.assertEqual(library.held_address(), ones.unsafe_buffer_pointer())


if __name__ == "__main__":
    unittest.main()
