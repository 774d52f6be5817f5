"""zarr-python, TensorStore, xarray and safetensors write files, which meshax restores on several meshes; and back.

Usage: other_tools.py TEST_CHECKPOINT_FILES
"""

import gzip
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
import warnings
from pathlib import Path

import ml_dtypes
import numcodecs
import numpy as np
import safetensors
import safetensors.numpy
import tensorstore as ts
import xarray as xr
import zarr
from dump import dump
from zarr import codecs

PROGRAM = sys.argv[1]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
TYPES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
RANDOM = np.random.default_rng(1)


def values(shape, dtype="float32"):
    numbers = RANDOM.integers(0, 2 if dtype == "bool" else 100, shape)
    return np.asarray(numbers * (1 + 2j) if np.dtype(dtype).kind == "c" else numbers).astype(dtype)


def tensors():
    arrays = {dtype: values((7, 5), dtype) for dtype in [*TYPES, "bfloat16"] if dtype != "complex128"}
    return arrays | {"scalar": values(()), "empty": values((0, 3)), "wide": values((5, 3, 2500))}


class OtherTools(unittest.TestCase):
    def setUp(self):
        warnings.simplefilter("ignore")
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.theirs = self.folder / "theirs"

    def check(self, expected, path=None, dtype=""):
        """A string stands for an error that must have it, and the array's name."""
        dumped = dump(PROGRAM, path or self.theirs, dtype)
        found = dumped["arrays"] | dumped["errors"]
        self.assertEqual(set(found), set(expected))
        for name, entry in found.items():
            if isinstance(expected[name], str):
                self.assertIn(expected[name], entry, name)
                self.assertIn(f"/{name}", entry)
                continue
            self.assertIsInstance(entry, np.ndarray, name)
            array, wanted = entry, np.asarray(expected[name])
            self.assertEqual(array.dtype.name, wanted.dtype.name, name)
            if array.dtype == ml_dtypes.bfloat16:  # NumPy does not know its NaN.
                array, wanted = array.astype("float32"), wanted.astype("float32")
            np.testing.assert_array_equal(array, wanted.astype(array.dtype), err_msg=name, strict=True)

    def start_group(self, version):
        self.theirs = self.folder / f"v{version}"
        self.group = zarr.create_group(self.theirs, zarr_format=version, attributes={"loss": np.nan})
        self.expected = {}

    def add(self, name, data=None, written=..., **options):
        data = values((7, 6, 5)) if data is None else data
        array = self.group.create_array(name, shape=data.shape, dtype=data.dtype, **options)
        array[written] = data[written]
        array.attrs["range"] = [-np.inf, np.inf, np.nan]
        self.expected[name] = np.asarray(array[...])

    def add_usual(self):
        for dtype in TYPES:
            self.add(dtype, values((7, 5), dtype))
            self.add(f"absent/{dtype}", values((7, 5), dtype), np.s_[:2], chunks=(3, 2))
        self.add("scalar", values(()))
        self.add("empty", values((0, 3)))
        self.add("nan", written=np.s_[:2], chunks=(3, 2, 2), fill_value=np.nan)
        self.add("0/1", attributes={"scale_factor": 2})  # It has no dimension names, so it is not xarray's.

    def test_zarr_v2(self):
        self.start_group(2)
        self.add_usual()
        compressors = [None, numcodecs.Zstd(), numcodecs.GZip(), numcodecs.Zlib()]
        compressors += [numcodecs.Blosc(name, shuffle=i % 3) for i, name in enumerate(["lz4", "zstd", "zlib", "blosclz"])]
        large = RANDOM.standard_normal((300, 700))
        for (i, compressor), order in itertools.product(enumerate(compressors), "CF"):
            self.add(f"small_{i}{order}", chunks=(3, 4, 2), compressors=compressor, order=order)
            self.add(f"large_{i}{order}", large, chunks=(290, 700), compressors=compressor, order=order)
        for dtype in (">i2", ">f4", ">u8", ">c8", ">c16"):
            self.add(f"big_{dtype[1:]}", values((7, 5), dtype), np.s_[:4], chunks=(3, 2), fill_value=3)
        self.add("nested", chunks=(3, 4, 2), chunk_key_encoding={"name": "v2", "separator": "/"})
        self.add("no_fill", values((7, 5), "int8"), np.s_[:2], chunks=(3, 2), fill_value=None)
        zarr.consolidate_metadata(self.theirs)
        self.check(self.expected)

    def test_zarr_v3(self):
        self.start_group(3)
        self.add_usual()
        turn, big = codecs.TransposeCodec(order=(1, 2, 0)), codecs.BytesCodec(endian="big")
        lists = [None, codecs.GzipCodec(), codecs.BloscCodec(), codecs.Crc32cCodec(), codecs.numcodecs.Zlib()]
        lists += [[codecs.BloscCodec(cname="lz4", shuffle="bitshuffle"), codecs.Crc32cCodec()]]
        for i, compressors in enumerate(lists):
            self.add(f"plain_{i}", chunks=(3, 4, 2), compressors=compressors)
            self.add(f"turned_{i}", chunks=(3, 4, 2), compressors=compressors, filters=[turn], serializer=big)
            options = {"chunks": (2, 3, 1), "shards": (4, 6, 3), "fill_value": -1}
            self.add(f"shards_{i}", written=np.s_[1:5, :2], compressors=compressors, filters=[turn], **options)
        self.add("twice", chunks=(3, 4, 2), filters=[turn, codecs.TransposeCodec(order=(0, 2, 1))])
        self.add("v2_keys", chunks=(3, 4, 2), chunk_key_encoding={"name": "v2", "separator": "/"})
        self.check(self.expected)

    def test_tensorstore(self):
        def shards(shape, *inner):
            return {"name": "sharding_indexed", "configuration": {"chunk_shape": shape, "codecs": list(inner)}}

        turn = {"name": "transpose", "configuration": {"order": [2, 0, 1]}}
        grid = {"name": "regular", "configuration": {"chunk_shape": [4, 6, 8]}}
        nested = [turn, shards([4, 2, 6], turn, shards([3, 4, 1], turn, {"name": "bytes"}, {"name": "gzip"}))]
        cases = {
            "v2": ("zarr", {}),
            "v3": ("zarr3", {}),
            "fortran": ("zarr", {"order": "F", "chunks": [4, 6, 8], "compressor": {"id": "zlib"}}),
            "nested": ("zarr3", {"chunk_grid": grid, "codecs": nested}),
        }
        expected = {}
        for (name, (driver, metadata)), dtype in itertools.product(cases.items(), ["bfloat16", "int32"]):
            path = self.theirs / f"{name}_{dtype}"
            spec = {"driver": driver, "kvstore": f"file://{path}/", "metadata": metadata}
            fill = {"fill_value": np.array(7, dtype)} if metadata else {}
            array = ts.open(spec, create=True, dtype=getattr(ts, dtype), shape=[9, 7, 11], **fill).result()
            array[1:6] = values((5, 7, 11), dtype)
            expected[path.name] = array.read().result()
            self.check({path.name: expected[path.name]}, path)  # A bare array
        self.check(expected)

    def test_xarray(self):
        noise = RANDOM.standard_normal((7, 5))
        noise[2, 3] = np.nan
        names = ["plain", "packed", "scaled", "marked", "missing"]
        data = xr.Dataset({name: (("t", "x"), noise) for name in names}, {"t": np.arange(7), "x": list("abcde")})
        data["single"] = data["plain"].astype("float32")
        data["flags"] = data["plain"] > 0
        data["zeros"] = data["t"] * 0
        encoding = {
            "packed": {"dtype": "int16", "scale_factor": 0.001, "add_offset": 0.7, "_FillValue": -32767},
            "scaled": {"dtype": "int32", "scale_factor": 0.01, "_FillValue": 0, "chunks": (1, 1)},
            "marked": {"_FillValue": -9999.0},
            "missing": {"_FillValue": None, "missing_value": -1.5},
            "single": {"_FillValue": 1e20},
        }
        for version in (2, 3):
            path = self.folder / str(version)
            data.to_zarr(path, zarr_format=version, encoding=encoding)
            expected = {name: array.values for name, array in xr.open_zarr(path).variables.items()}
            self.check(expected | {"x": "the data type"}, path)
            self.check({"packed": expected["packed"].astype("float32")}, path / "packed", "float32")

    def test_what_cannot_be_read_is_named_and_blocks_nothing(self):
        self.start_group(2)
        self.add("good")
        self.add("delta", filters=[numcodecs.Delta("float32")])
        self.add("bz2", compressors=numcodecs.BZ2())
        self.add("times", values((3,), "datetime64[s]"))
        self.add("records", np.zeros(3, "i4,f4"))
        self.add("signs", values((3,), "int8"), attributes={"_ARRAY_DIMENSIONS": ["i"], "_Unsigned": "true"})
        self.group.create_array("words", shape=(3,), dtype=str)
        for name in ("lost", "broken", "notes", "linked"):
            self.add(name)
        (self.theirs / "lost/.zarray").unlink()
        (self.theirs / "broken/.zarray").write_text("{")
        (self.theirs / "notes/.zattrs").write_text("{")
        (self.theirs / "linked/0.0.0").rename(self.folder / "outside")
        (self.theirs / "linked/0.0.0").symlink_to(self.folder / "outside")
        causes = {"delta": 'filter "delta"', "bz2": 'compressor "bz2"', "times": "(times)", "records": "structured"}
        causes |= {"words": "strings", "signs": "_Unsigned", "lost": ".zarray is missing", "linked": "leads out"}
        self.check(self.expected | causes | {"broken": ".zarray is not valid JSON", "notes": ".zattrs is not valid"})

        self.start_group(3)
        self.add("good")
        self.add("broken")
        self.add("delta", filters=[codecs.numcodecs.Delta(dtype="float32")])
        self.group.create_array("words", shape=(3,), dtype=str)
        (self.theirs / "broken/zarr.json").write_text("{")
        self.check(self.expected | {"broken": "not valid JSON", "delta": '"numcodecs.delta"', "words": '"string"'})

        for file in (shutil.make_archive(self.theirs, "zip", self.theirs), self.theirs / "zarr.json"):
            self.assertIn("name a folder", dump(PROGRAM, file)["errors"][""])

    def test_damaged_chunks(self):
        self.start_group(2)
        data = values((40,))
        for codec in (numcodecs.GZip(), numcodecs.Zlib(), numcodecs.Blosc(), numcodecs.Zstd(checksum=True)):
            whole = bytes(codec.encode(data))
            versions = [whole[:size] for size in (0, 1, 16, len(whole) // 2, len(whole) - 4, len(whole) - 1)]
            versions += [whole + b"!", whole + whole, codec.encode(data[1:]), codec.encode(values((41,)))]
            if codec.codec_id != "blosc":  # It has no checksum.
                versions += [whole[:i] + bytes([whole[i] ^ 16]) + whole[i + 1 :] for i in (0, 20, len(whole) - 2)]
            for i, version in enumerate(versions):
                name = f"{codec.codec_id}_{i}"
                self.add(name, data, compressors=codec)
                (self.theirs / name / "0").write_bytes(version)
                self.expected[name] = f"{name}/0 is "
        self.add("members", data, compressors=numcodecs.GZip())
        (self.theirs / "members/0").write_bytes(gzip.compress(data[:9].tobytes()) + gzip.compress(data[9:].tobytes()))
        self.check(self.expected)

    def test_safetensors(self):
        arrays = tensors() | {"mlp/~/\u00e9 0": values((2, 3))}
        self.theirs.mkdir()
        shard_of = {name: f"model-0000{i % 3 + 1}-of-00003.safetensors" for i, name in enumerate(arrays)}
        for shard in set(shard_of.values()):
            safetensors.numpy.save_file({k: v for k, v in arrays.items() if shard_of[k] == shard}, self.theirs / shard)
        (self.theirs / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": shard_of}))
        self.check(arrays)
        safetensors.numpy.save_file(arrays, self.folder / "one.safetensors")
        self.check(arrays, self.folder / "one.safetensors")

    def test_conversions_equal_numpy(self):
        bits = np.arange(2**16, dtype="uint16").reshape(64, -1)
        spread = RANDOM.standard_normal(bits.shape) * 2.0 ** RANDOM.integers(-30, 30, bits.shape)
        arrays = {"float16": bits.view("float16"), "bfloat16": bits.view("bfloat16")}
        arrays |= {"float32": spread.astype("float32"), "float64": spread}
        path = self.folder / "one.safetensors"
        for dtype in FLOATS:
            if dtype == "bfloat16":  # ml_dtypes rounds a double twice.
                arrays["float64"] = arrays["float32"].astype("float64")
            safetensors.numpy.save_file(arrays, path)
            self.check({name: array.astype("float64").astype(dtype) for name, array in arrays.items()}, path, dtype)
            arrays["float64"] = spread

    def test_they_read_what_we_save(self):
        arrays = {k: v for k, v in tensors().items() if k in ("bool", "float32", "empty", "wide", "scalar", "bfloat16")}
        safetensors.numpy.save_file(arrays, self.folder / "theirs.safetensors", {"format": "pt"})
        ours = self.folder / "ours"
        settings = {"COPY_FROM": str(self.folder / "theirs.safetensors"), "COPY_TO": str(ours)}
        subprocess.run([PROGRAM, "[.export]"], env=os.environ | settings, check=True)
        index = json.loads((ours / "shards/model.safetensors.index.json").read_text())
        self.assertEqual(index["metadata"]["total_size"], sum(array.nbytes for array in arrays.values()))
        self.assertGreater(len(set(index["weight_map"].values())), 2)
        for name, array in arrays.items():
            for path in (ours / "one.safetensors", ours / "shards" / index["weight_map"][name]):
                np.testing.assert_array_equal(safetensors.numpy.load_file(path)[name], array, name, strict=True)
        with safetensors.safe_open(ours / "one.safetensors", "np") as opened:
            self.assertEqual(opened.metadata(), {"format": "pt"})

        path = ours / "named"
        del arrays["bfloat16"]  # zarr-python has no such type.
        data = xr.open_zarr(path, consolidated=False)
        self.assertEqual(data["float32"].dims, ("time", 'caf\u00e9 "x"'))
        for name, array in arrays.items():
            np.testing.assert_array_equal(data[name].values, array, name, strict=True)
        # Notes that Python adds leave the checkpoint whole.
        group = zarr.open_group(path, mode="r+")
        group.attrs["loss"] = np.nan
        group["float32"].attrs["best"] = -np.inf
        self.check(arrays, path)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[2:])
