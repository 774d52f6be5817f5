"""Orbax writes checkpoints with its defaults, and meshax restores them on several meshes. Then the other way.

Usage: python_orbax.py TEST_CHECKPOINT_FILES RESHARD_CHECKPOINT [TEST...]
"""

import collections
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore as ts
from dump import dump
from orbax.checkpoint import v1

PROGRAM, EXAMPLE = sys.argv[1:3]
TYPES = ["bool", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
RANDOM = np.random.default_rng(1)
MESH = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ("x", "y"))


def values(shape, dtype="float32"):
    numbers = RANDOM.integers(0, 2 if dtype == "bool" else 100, shape)
    return np.asarray(numbers * (1 + 2j) if "complex" in dtype else numbers).astype(dtype)


def sharded(array, *spec):
    return jax.device_put(array, jax.sharding.NamedSharding(MESH, jax.sharding.PartitionSpec(*spec)))


def leaves(tree):
    found = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in found if not isinstance(x, str)}


def save(path, tree):
    with ocp.StandardCheckpointer() as saver:
        saver.save(path, tree)


def database(path, **config):
    return ts.KvStore.open({"driver": "ocdbt", "base": f"file://{path}/", "config": config}).result()


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


class Orbax(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.theirs = self.folder / "theirs"

    def dump(self, path, kind="checkpoint"):
        return dump(PROGRAM, path, kind)

    def check_equal(self, found, expected):
        self.assertEqual(set(found), set(expected))
        for name, array in expected.items():
            np.testing.assert_array_equal(found[name], np.asarray(array), err_msg=name, strict=True)

    def check(self, path, tree, kind="checkpoint"):
        found = self.dump(path, kind)
        self.assertEqual(found["errors"], {})
        self.check_equal(found["arrays"], leaves(tree))
        return found

    def check_error(self, path, name, *causes, kind="checkpoint"):
        """The array `name` must fail, or with an empty one, the whole checkpoint."""
        found = self.dump(path, kind)
        self.assertEqual(list(found["errors"]), [name])
        for cause in causes:
            self.assertIn(cause, found["errors"][name])
        return found

    def reshard(self, source, name):
        command = [EXAMPLE, source, self.folder / "resharded", "--array", name, "--mesh", "3x2"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def test_every_layout_and_kind_of_leaf(self):
        moments = collections.namedtuple("moments", "mu nu")
        tree = {
            "w": sharded(values((8, 6000)), "x", "y"),
            "replicated": sharded(values((12, 5)), None),
            "large": jax.numpy.asarray(values((700, 1100))),
            "zeros": sharded(np.zeros((4, 6), "float32"), "y"),
            "types": {dtype: values((7, 5), dtype) for dtype in TYPES},
            "mlp/~/linear_0": {"w": values((3, 2)), "b": values((2,))},
            "scalars": {"a.b": 2**40, "rate": 0.25, "done": True, "count": values((), "int32")},
            "layers": [values((2,)), None, {}, (values((1, 2, 3)),), []],
            "optimizer": moments(values((2,)), ()),
            "by_number": {3: values((2,))},
            "é '\"": values((1, 2)),
            "note": "not an array",
        }
        for ocdbt, zarr3 in np.ndindex(2, 2):
            handler = ocp.PyTreeCheckpointHandler(use_ocdbt=bool(ocdbt), use_zarr3=bool(zarr3))
            ocp.Checkpointer(handler).save(self.theirs / f"{ocdbt}-{zarr3}", tree)
            self.assertEqual(self.check(self.theirs / f"{ocdbt}-{zarr3}", tree)["step"], -1)

        self.assertIn(
            '"note", of type "string", is not stored as an array', self.reshard(self.theirs / "1-0", "note").stderr
        )
        for name in ("mlp/~/linear_0.w", "é '\""):
            self.assertEqual(self.reshard(self.theirs / "1-0", name).stderr, "")
            restored = ocp.PyTreeCheckpointer().restore(self.folder / "resharded")
            self.check_equal(leaves(restored), {name: leaves(tree)[name]})
            shutil.rmtree(self.folder / "resharded")

    def test_each_checkpointer_with_its_defaults(self):
        tree = {"w": sharded(values((8, 6)), "x"), "step": 3}
        save(self.theirs / "standard", tree)
        v1.save_pytree(self.theirs / "v1", tree)
        for name in ("standard", "v1"):
            self.check(self.theirs / name, tree)
        for name, other in [("list", [values((3,)), 2]), ("odd", {"../up": 1, "a//b/": 2}), ("text", {"a": "b"})]:
            ocp.PyTreeCheckpointer().save(self.theirs / name, other)
            self.check(self.theirs / name, other)
        save(self.theirs / "key", {"key": jax.random.key(7)})
        self.check(self.theirs / "key", {"key": jax.random.key_data(jax.random.key(7))})
        save(self.theirs / "twice", {"a.b": np.ones(2), "a": {"b": np.zeros(2)}, "c": 1})
        self.check_error(self.theirs / "twice", "a.b", "two leaves")

    def test_several_processes(self):
        script = Path(__file__).with_name("orbax_processes.py")
        subprocess.run([sys.executable, script, self.theirs], check=True, timeout=300)
        self.assertEqual(len(list((self.theirs / "4/default").glob("ocdbt.process_*/d"))), 2)
        whole = np.arange(64 * 600, dtype="float32").reshape(64, 600)
        self.check(self.theirs, {"rows": whole, "columns": whole + 1, "replicated": whole + 2, "step": 4}, "series")
        shutil.rmtree(self.theirs / "4/default/ocdbt.process_1")
        self.assertRegex(
            self.dump(self.theirs / "4")["errors"]["rows"], r"ocdbt.process_1/d/\w+ is missing; it holds .rows/"
        )

    def test_a_manager(self):
        trees = {step: {"w": sharded(values((8, 6)), "x"), "step": step} for step in (0, 9, 10, 11)}
        with ocp.CheckpointManager(self.theirs) as manager:
            for step, tree in trees.items():
                manager.save(step, args=ocp.args.StandardSave(tree))
        # One step is left as on a disk, and one as in an object store, when the job dies.
        shutil.copytree(self.theirs / "11", self.theirs / "12.orbax-checkpoint-tmp")
        marker = self.theirs / "11/_CHECKPOINT_METADATA"
        marker.write_text(json.dumps(json.loads(marker.read_text()) | {"commit_timestamp_nsecs": None}))
        (self.theirs / "11/commit_success.txt").unlink(missing_ok=True)
        before = contents(self.theirs)

        found = self.check(self.theirs, trees[10], "series")
        self.assertEqual((found["steps"], found["step"]), ([0, 9, 10], 10))
        self.assertEqual(self.check(self.theirs / "9", trees[9])["step"], 9)
        self.check(self.theirs / "9/default", trees[9])
        self.assertEqual(self.reshard(self.theirs / "9", "w").stderr, "")
        self.check_error(self.theirs, "", "checkpoint_series", "theirs/10")
        for name in ("11", "12.orbax-checkpoint-tmp"):
            self.check_error(self.theirs / name, "", "has not finished")
        self.assertEqual(contents(self.theirs), before)

        (self.theirs / "10/default/_METADATA").unlink()
        self.check_error(self.theirs, "", "10/default/_METADATA is missing", kind="series")
        shutil.rmtree(self.theirs / "10/default")
        self.check_error(self.theirs, "", "10/default is missing", kind="series")
        (self.theirs / "10/default").symlink_to(self.theirs / "9/default")
        self.check_error(self.theirs, "", "10/default is a link", kind="series")

    def test_a_step_of_several_items(self):
        items = {"params": {"w": values((4, 3))}, "optimizer": [values((4, 3))]}
        options = ocp.CheckpointManagerOptions(step_prefix="run", step_format_fixed_length=4, best_fn=len)
        with ocp.CheckpointManager(self.theirs, options=options, metadata={"a": 1}) as manager:
            trees = {name: ocp.args.StandardSave(tree) for name, tree in items.items()}
            others = {"config": ocp.args.JsonSave({"a": 1}), "lone": ocp.args.ArraySave(np.ones(3))}
            manager.save(7, args=ocp.args.Composite(**trees, **others), metrics={"loss": 1})
        found = self.check(self.theirs, items | {"lone.checkpoint": np.ones(3)}, "series")
        self.assertEqual(found["step"], 7)
        shutil.rmtree(self.theirs / "run_0007/params")
        self.assertIn("optimizer.0", self.dump(self.theirs / "run_0007")["arrays"])
        self.assertIn("run_0007/params is missing", self.reshard(self.theirs / "run_0007", "params.w").stderr)

    def test_every_shape_of_database(self):
        tree = {f"layer_{i}": {"w": sharded(values((4, 6 * i)), "x", "y")} for i in range(1, 25)}
        save(self.theirs, tree)
        source = database(self.theirs)
        pairs = [(key, source.read(key).result().value) for key in source.list().result()]
        small = {"max_decoded_node_bytes": 100, "version_tree_arity_log2": 1}
        configs = [small | {"max_inline_value_bytes": 0}, small | {"compression": None}, {"manifest_kind": "numbered"}]
        for number, config in enumerate(configs):
            path = self.folder / f"shape{number}"
            target = database(path, **config)
            # The first versions have other values.
            for part in [[(key, b"old")] for key, _ in pairs[:8]] + [pairs[::2], pairs[1::2]]:
                with ts.Transaction(atomic=True) as transaction:
                    for key, value in part:
                        target.with_transaction(transaction)[key] = value
            shutil.copy(self.theirs / "_METADATA", path)
            if number < 2:
                manifest = ts.ocdbt.dump(target.base).result()
                self.assertGreater(manifest["versions"][-1]["root_height"], 1)
                self.assertTrue(manifest["version_tree_nodes"])
            self.check(path, tree)

            del target["layer_7.w/1.0"]
            self.check_error(path, "layer_7.w", "layer_7.w/1.0", "is missing")
            del target["layer_7.w/.zarray"]
            self.check_error(path, "layer_7.w", "layer_7.w/.zarray", "is missing")
            target.delete_range(ts.KvStore.KeyRange()).result()
            self.assertEqual(set(self.dump(path)["errors"]), set(leaves(tree)))

        # A database whose nodes lie in another's folder, and count their paths from there.
        path = self.folder / "outer"
        shutil.copytree(self.theirs, path / "inner")
        context = ts.Context()
        inner, outer = (
            ts.KvStore.open({"driver": "ocdbt", "base": f"file://{p}/"}, context=context).result()
            for p in (path / "inner", path)
        )
        with ts.Transaction(atomic=True) as transaction:
            inner.experimental_copy_range_to(outer.with_transaction(transaction)).result()
        shutil.copy(self.theirs / "_METADATA", path)
        self.check(path, tree)

    def test_absent_chunks_are_zeros_only_if_orbax_left_such_out(self):
        save(self.theirs, {"w": sharded(np.zeros((4, 6), "float32"), "x", "y")})
        del database(self.theirs)["w/1.1"]
        self.check_error(self.theirs, "w", "w/1.1", "every chunk")
        metadata = json.loads((self.theirs / "_METADATA").read_text())
        del metadata["store_array_data_equal_to_fill_value"]
        (self.theirs / "_METADATA").write_text(json.dumps(metadata))
        self.check(self.theirs, {"w": np.zeros((4, 6), "float32")})

    def test_damage_is_an_error_that_names_the_file(self):
        tree = {"w": sharded(values((8, 3000)), "x", "y"), "b": values((3,))}
        save(self.theirs, tree)
        index = [self.theirs / "manifest.ocdbt", *self.theirs.glob("d/*")]
        # The process's own index is not read, and may share a file with values.
        data = [path for path in self.theirs.glob("ocdbt.process_0/d/*") if path.stat().st_size > 2000]
        self.assertTrue(len(index) == 2 and data)
        for path in [*index, *data, self.theirs / "_METADATA"]:
            whole = path.read_bytes()
            # Orbax gives its chunks no checksums, so only a change to zstd's framing is sure to show.
            places = range(0, len(whole), 7) if path in index else [0]
            flipped = [whole[:i] + bytes([whole[i] ^ 0x10]) + whole[i + 1 :] for i in places]
            for damaged in [None, b"", whole[: len(whole) // 2], *flipped]:
                path.unlink() if damaged is None else path.write_bytes(damaged)
                found = self.dump(self.theirs)
                self.assertTrue(found["errors"], path)
                for message in found["errors"].values():
                    self.assertIn(path.name, message)
                self.check_equal(found["arrays"], {name: tree[name] for name in found["arrays"]})
            path.write_bytes(whole)
        self.check(self.theirs, tree)

    def test_trees_go_both_ways(self):
        def layer(width):
            return {"w": sharded(values((8, width), "int32"), "x"), "b": values((width,), "int32")}

        def state():
            counts = {"é 'a'": [values((), "int32")], "mlp/~/b": [values((), "int32")] * 2, "none yet": []}
            optimizer = [values((), "int32"), {"-1": layer(2), "0": layer(3)}]
            return {"layers": [layer(width) for width in range(1, 13)], "counts": counts, "optimizer": optimizer}

        trees = [state(), state()]
        with ocp.CheckpointManager(self.theirs) as manager:
            for step, tree in enumerate(trees):
                manager.save(step, args=ocp.args.StandardSave(tree))
        settings = {"COPY_FROM": str(self.theirs), "COPY_TO": str(self.folder / "ours")}
        subprocess.run([PROGRAM, "[.trees]"], env=os.environ | settings, check=True)
        for step, tree in enumerate(trees):
            for target in (None, trees[1 - step]):
                restored = ocp.StandardCheckpointer().restore(self.folder / f"ours/step_{step}", target)
                self.assertEqual(jax.tree.structure(restored), jax.tree.structure(tree))
                self.check_equal(leaves(restored), leaves(tree))

    def test_hugging_faces_cache(self):
        tree = {"w": sharded(values((8, 3000)), "x")}
        path, blobs = self.folder / "model/snapshots/0123/params", self.folder / "model/blobs"
        save(path, tree)
        blobs.mkdir()
        for number, file in enumerate([file for file in path.rglob("*") if file.is_file()]):
            file.symlink_to(os.path.relpath(file.rename(blobs / str(number)), file.parent))
        self.check(path, tree)
        (self.folder / "model/snapshots").rename(self.folder / "model/others")
        self.check_error(self.folder / "model/others/0123/params", "", "leads out")

    def test_orbax_gets_its_tree_back(self):
        keys = np.array([2**40 + 1, -(2**62), 5])
        tree = {
            "layers": [{"w": values((2, 3))} for _ in range(12)],
            "named": {"1": values((2,))},
            "users": {"keys": keys},
        }
        save(self.theirs, tree)
        path = self.folder / "ours"
        subprocess.run(
            [PROGRAM, "[.copy]"], env=os.environ | {"COPY_FROM": str(self.theirs), "COPY_TO": str(path)}, check=True
        )
        for restored in (ocp.PyTreeCheckpointer().restore(path), ocp.StandardCheckpointer().restore(path)):
            self.assertEqual(jax.tree.structure(restored), jax.tree.structure(tree))
            self.check_equal(leaves(restored), leaves(tree))

        self.assertNotEqual(jax.device_put(keys).dtype, keys.dtype)
        self.addCleanup(jax.config.update, "jax_enable_x64", False)
        # [x64]
        jax.config.update("jax_enable_x64", True)
        on_device = jax.device_put(ocp.StandardCheckpointer().restore(path))
        # [x64]
        self.check_equal(leaves(on_device), leaves(tree))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])
