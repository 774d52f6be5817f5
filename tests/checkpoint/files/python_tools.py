"""zarr-python, TensorStore and Orbax write checkpoints, meshax copies them, and all three read the copies.

Usage: python_tools.py TEST_CHECKPOINT_FILES RESHARD_CHECKPOINT
"""

import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
import warnings
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"

import google_crc32c
import jax
import ml_dtypes
import numpy as np
import orbax.checkpoint as ocp
import tensorstore as ts
import zarr
from zarr.codecs import BytesCodec, Crc32cCodec, ShardingCodec, ZstdCodec

COPIER, EXAMPLE = sys.argv[1:3]
FIXTURES = Path(__file__).parents[1] / "fixtures"
TYPES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
RANDOM = np.random.default_rng(1)


def values(shape, dtype="float32"):
    numbers = RANDOM.integers(0, 2 if dtype == "bool" else 100, shape)
    return np.asarray(numbers * (1 + 2j) if "complex" in str(dtype) else numbers).astype(dtype)


def orbax():
    """Writes plain files. python_orbax.py has Orbax's defaults."""
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_ocdbt=False, use_zarr3=True))


def open_tensorstore(path, **spec):
    return ts.open({"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}, **spec}).result()


def flatten(tree):
    return {".".join(key.key for key in path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


class Checkpoints(unittest.TestCase):
    def setUp(self):
        warnings.filterwarnings("ignore", "Object at _METADATA")
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.theirs = self.folder / "theirs"

    def check_readers(self, path, expected):
        group = zarr.open_group(path, mode="r")
        from_orbax = flatten(ocp.PyTreeCheckpointer().restore(path))
        self.assertEqual(set(from_orbax), set(expected))
        for name, array in expected.items():
            found = [open_tensorstore(path / name).read().result(), from_orbax[name]]
            if array.dtype != ml_dtypes.bfloat16:  # zarr-python has no such type
                found.append(group[name][...])
            for result in found:
                np.testing.assert_array_equal(result, array, err_msg=name, strict=True)

    def copy(self, zstd_level):
        ours = self.folder / f"ours-{zstd_level}"
        settings = {"COPY_FROM": str(self.theirs), "COPY_TO": str(ours), "COPY_ZSTD": str(zstd_level)}
        subprocess.run([COPIER, "[.copy]"], env=os.environ | settings, check=True)
        return ours

    def check_copies(self, expected):
        for level in (0, 3):
            self.check_readers(self.copy(level), expected)

    def reshard(self, source, *more):
        command = [EXAMPLE, source, self.folder / "resharded", "--array", "w", "--mesh", "3x2", *more]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def check_refused(self, source, *causes, more=()):
        result = self.reshard(source, *more)
        self.assertEqual(result.returncode, 1)
        for cause in causes:
            self.assertIn(cause, result.stderr)
        self.assertFalse((self.folder / "resharded").exists())

    def test_the_manual(self):
        data = values((7, 5))
        zarr.create_group(self.theirs).create_array("dense.w", data=data)
        path = self.copy(zstd_level=0)
        # [readers]
        a = zarr.open_group(path, mode="r")["dense.w"][...]
        b = ts.open({"driver": "zarr3", "kvstore": f"file://{path}/dense.w/"}).result().read().result()
        c = ocp.StandardCheckpointer().restore(path)["dense"]["w"]
        # [readers]
        for found in (a, b, c):
            np.testing.assert_array_equal(found, data, strict=True)

    def test_zarr_python(self):
        group = zarr.create_group(self.theirs)
        expected = {}

        def add(name, data, written=..., **options):
            array = group.create_array(name, shape=data.shape, dtype=data.dtype, **options)
            array[written] = data[written]
            expected[name] = np.asarray(array[...])

        for dtype in TYPES:
            add(dtype, values((7, 5), dtype), chunks=(3, 2))
        add("scalar", values(()))
        add("empty", values((0, 3)))
        add("é 50%: 'a' \"b\" #?", values((2,)))
        add("large", values((700, 300), "float64"))
        add("inner/ragged", values((11, 2, 3)), chunks=(4, 1, 2), compressors=None)
        add("v2_keys", values((7, 5)), chunks=(3, 2), chunk_key_encoding={"name": "v2", "separator": "."})
        add("checked", values((7, 5)), chunks=(3, 2), compressors=[ZstdCodec(checksum=True), Crc32cCodec()])
        add("shards", values((20, 9)), np.s_[:7, 2:5], chunks=(2, 3), shards=(6, 6), fill_value=-1.5)
        first = ShardingCodec(chunk_shape=(2, 3), index_codecs=[BytesCodec()], index_location="start")
        add("index_first", values((20, 9)), chunks=(6, 6), serializer=first, compressors=None)
        fills = {"float32": np.nan, "float16": -np.inf, "int8": -128, "uint64": 2**64 - 1, "complex64": 1 - 2j}
        for dtype, fill in (fills | {"bool": True}).items():
            add(f"absent_{dtype}", values((7, 5), dtype), np.s_[:2], chunks=(3, 2), fill_value=fill)
        self.check_copies(expected)

    def test_tensorstore(self):
        def grid(*shape):
            return {"name": "regular", "configuration": {"chunk_shape": shape}}

        zstd = [{"name": "bytes"}, {"name": "zstd", "configuration": {"level": 5}}]
        shards = [{"name": "sharding_indexed", "configuration": {"chunk_shape": [2, 2], "codecs": zstd}}]
        expected = {}
        for name, dtype, codecs in [("plain", "int32", []), ("zstd", "bfloat16", zstd), ("shards", "float32", shards)]:
            metadata = {"shape": [13, 6], "data_type": dtype, "chunk_grid": grid(4, 4), "codecs": codecs}
            array = open_tensorstore(self.theirs / name, metadata=metadata | {"fill_value": 7}, create=True)
            array[1:6] = values((5, 6)).astype(array.dtype.numpy_dtype)
            expected[name] = array.read().result()
        self.check_copies(expected)

    def test_orbax(self):
        mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ("x", "y"))
        rows = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("x"))
        tree = {
            "w": jax.device_put(values((8, 6)), rows),
            "layer": {"bias": values((5,), ml_dtypes.bfloat16), "step": values((), "int64"), "zeros": np.zeros(4)},
        }
        orbax().save(self.theirs, tree)
        self.check_copies({name: np.asarray(leaf) for name, leaf in flatten(tree).items()})

        wanted = jax.tree.map(lambda _: ocp.RestoreArgs(), tree) | {"w": ocp.ArrayRestoreArgs(sharding=rows)}
        restored = orbax().restore(self.folder / "ours-0", restore_args=wanted)
        self.assertEqual(jax.tree.structure(restored), jax.tree.structure(tree))
        self.assertEqual(restored["w"].sharding, rows)
        np.testing.assert_array_equal(restored["w"], tree["w"])

        self.assertEqual(self.reshard(self.theirs).returncode, 0)
        self.check_readers(self.folder / "resharded", {"w": np.asarray(tree["w"])})

    def test_what_orbax_has_lost_is_an_error(self):
        orbax().save(self.theirs, {"w": values((4, 4)), "v": [np.zeros((4, 4), "float32")]})
        self.assertEqual(self.reshard(self.theirs, "--array", "v.0").returncode, 0)
        shutil.rmtree(self.folder / "resharded")
        for lost, cause in [("w/c", "every chunk"), ("w/zarr.json", "w/zarr.json is missing"), ("w", "is missing")]:
            path = self.theirs / lost
            shutil.rmtree(path) if path.is_dir() else path.unlink()
            self.check_refused(self.theirs, cause)
        (self.theirs / "_METADATA").unlink()
        self.check_refused(self.theirs, "_METADATA is missing", more=["--array", "v.0"])

    def test_chunk_checksums_as_the_format_defines_them(self):
        zarr.create_group(self.theirs).create_array("w", data=values((9, 4)))
        path = self.copy(zstd_level=3)
        group = zarr.open_group(path, mode="r")
        files = [path / f"w/c.{i}.{j}" for i, j in np.ndindex(group["w"].cdata_shape)]
        self.assertEqual(len(files), 6)
        listed = "".join(f"{int.from_bytes(file.read_bytes()[-4:], 'little'):08x}" for file in files)
        self.assertEqual(group["w"].attrs["meshax"]["chunk_checksums"], listed)
        self.assertEqual(group.attrs["meshax"]["arrays"]["w"]["chunks_crc32c"], google_crc32c.value(listed.encode()))

    def test_the_example(self):
        data = values((4, 4))
        zarr.create_array(self.theirs / "w", data=data)
        self.check_refused(self.theirs, "--mesh", more=["--mesh", "3x0"])
        self.check_refused(self.theirs, 'no array "v"', more=["--array", "v"])
        self.assertEqual(self.reshard(self.theirs).returncode, 0)
        self.check_readers(self.folder / "resharded", {"w": data})

    def test_a_delta(self):
        delta = FIXTURES / "v2-deltas/step_2"
        group = zarr.open_group(delta, mode="r")
        arrays = {name: group[name][...] for name in group.attrs["meshax"]["arrays"]}
        self.check_readers(delta, arrays)
        self.check_refused(delta, "is a delta", "full save", more=["--array", "t.rows"])
        self.assertEqual(self.reshard(delta, "--array", "t.changed.rows").returncode, 0)
        self.check_readers(self.folder / "resharded", {"t.changed.rows": arrays["t.changed.rows"]})

    def test_fixtures(self):
        keys = np.array([0, -1, 1])
        expected = {
            "dense.w": np.arange(35, dtype="float32").reshape(7, 5),
            "empty": np.zeros((0, 3), "float32"),
            "group/ragged": np.arange(-3, 4, dtype="int16"),
            "scalar": np.array(1.5 - 2j),
            "users.keys": keys,
            "users.rows": (keys[:, None] + [0, 0.5]).astype("float32"),
            "users.state": (keys[:, None] + [2, 3]).astype("float32"),
        }
        keys = np.array([0, 2, 4, 1, 3, 5])
        second = {
            "dense.w": np.arange(24, dtype="float32").reshape(4, 6),
            "group/ragged": expected["group/ragged"],
            "users.keys": keys,
            "users.last_use": np.array([6, 4, 5, 6, 4, 5], "uint64"),
            "users.rows": (keys[:, None] + [0, 0.5]).astype("float32"),
            "users.state": (keys[:, None] + [2, 3]).astype("float32"),
        }
        for kind, arrays in (("v1/plain", expected), ("v1/zstd", expected), ("v2", second)):
            self.check_readers(FIXTURES / kind, arrays)
            # The manifest's checksum, as the format's page defines it.
            manifest = zarr.open_group(FIXTURES / kind, mode="r").attrs["meshax"]
            checksum = manifest.pop("crc32c")
            text = json.dumps(manifest, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
            self.assertEqual(google_crc32c.value(text.encode()), checksum)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    unittest.main(argv=sys.argv[:1])
