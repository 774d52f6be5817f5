"""Runs clang-tidy on a build's compile_commands.json, the largest jobs first.

Most of clang-tidy's time on a small file goes on its headers. So, unless a pattern picks the files, small programs are
checked as one file, and so are the sources of one target. If that has a finding, or they clash, they are checked again
one by one. What nvcc compiles is read as CUDA.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

CONFIG = Path(__file__).resolve().parent.parent / ".clang-tidy"
QUOTED_INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)
MAIN = "\nint main("
DIRECTIVE = re.compile(r"^#(?:include|if|el|endif).*\n", re.MULTILINE)


@dataclass
class Job:
    source: Path
    flags: list[str]
    target: str
    parts: list["Job"] = field(default_factory=list)

    def text(self) -> str:
        """The source, with the headers beside it named by their full paths."""

        def in_full(include: re.Match[str]) -> str:
            beside = self.source.parent / include[1]
            return f'#include "{beside}"' if beside.exists() else include[0]

        return QUOTED_INCLUDE.sub(in_full, self.source.read_text())

    def included(self) -> list[Path]:
        return [path for path in map(Path, QUOTED_INCLUDE.findall(self.text())) if path.is_absolute()]

    def size(self) -> int:
        return sum(path.stat().st_size for path in [self.source, *self.included()])


def read_job(entry: dict[str, str], build: Path) -> Job:
    compiler, *words = shlex.split(re.sub(r"-isystem[ =]", "-isystem", entry["command"]))
    output = words.index("-o")
    flags = words[:output]
    if Path(compiler).name == "nvcc":
        flags = [flag for flag in flags if flag.startswith(("-D", "-I", "-isystem", "-std="))]
        flags += (build / "clang_cuda" / "flags.txt").read_text().splitlines()
    return Job(Path(entry["file"]), flags, words[output + 1].partition(".dir/")[0])


def in_own_namespaces(programs: list[str]) -> str:
    """Every program's headers, and then each program in a namespace, where its `main` is an ordinary function."""
    joined = "".join(line for text in programs for line in DIRECTIVE.findall(text))
    for number, text in enumerate(programs):
        # A program may add to a namespace of its headers.
        paths = [name.split("::") for name in re.findall(r"^namespace ([\w:]+) \{", text, re.MULTILINE)]
        spaces = sorted({"::".join(path[: i + 1]) for path in paths for i in range(len(path))})
        joined += "".join(f"namespace {space} {{}}\n" for space in spaces)
        joined += f"namespace program_{number} {{\n#pragma clang diagnostic push\n"
        joined += "".join(f"namespace {space} {{ using namespace ::{space}; }}\n" for space in spaces)
        joined += text.replace(MAIN, f'\n#pragma clang diagnostic ignored "-Wreturn-type"{MAIN}')
        joined += "#pragma clang diagnostic pop\n}\n"
    return joined


def join(parts: list[Job], path: Path) -> Job:
    """The parts are copied and not included, because some checks look only at the main file."""
    if len(parts) == 1:
        return parts[0]
    texts = [part.text() for part in parts]
    path.write_text(in_own_namespaces(texts) if MAIN in texts[0] else "".join(texts))
    return Job(path, list(dict.fromkeys(flag for part in parts for flag in part.flags)), "", parts)


def group_of(job: Job) -> tuple[str, ...]:
    text = job.text()
    if re.search(r"^#define .*^#include ", text, re.MULTILINE | re.DOTALL):
        return ("its macros may change its headers", job.target, str(job.source))
    if MAIN not in text and not any(path.suffix == ".cpp" for path in job.included()):
        return ("target", job.target, job.source.suffix)
    if MAIN in text and "#include <meshax/" in text:
        return ("programs", *(flag for flag in job.flags if flag.startswith(("-march", "-xcuda"))))
    return ("alone", job.target, str(job.source))


def join_alike(jobs: list[Job], folder: Path) -> list[Job]:
    groups = defaultdict(list)
    for job in jobs:
        groups[group_of(job)].append(job)
    return [join(parts, folder / f"joined_{i}.cpp") for i, parts in enumerate(groups.values())]


def findings(job: Job) -> str:
    command = ["clang-tidy-19", "--quiet", f"--config-file={CONFIG}", str(job.source), "--", *job.flags]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode == 0:
        return ""
    report = re.sub(r"^\d+ warnings? generated\.\n", "", done.stdout, flags=re.MULTILINE)
    in_headers_only = "[clang-diagnostic" not in report and f"{job.source}:" not in report
    if not job.parts or (in_headers_only and "error:" in report):
        return f"{job.source}: clang-tidy ended with status {done.returncode}\n{report}"
    print(f"lint: checking the parts of {job.source.name} one by one, after:", report.partition("\n")[0], flush=True)
    return "".join(map(findings, job.parts))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("workers", type=int)
    parser.add_argument("pattern", nargs="?")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    jobs = [read_job(entry, build) for entry in json.loads((build / "compile_commands.json").read_text())]
    # nvcc lets these through, and they show what then happens at run time. clang refuses them.
    jobs = [job for job in jobs if not job.source.match("compile_fail/*.cu")]
    if arguments.pattern is None:
        jobs = join_alike(jobs, build)
    else:
        jobs = [job for job in jobs if re.search(arguments.pattern, str(job.source))]
    if not jobs:
        print("lint: clang-tidy has no file to check")
    with ThreadPoolExecutor(arguments.workers) as pool:
        report = "".join(pool.map(findings, sorted(jobs, key=Job.size, reverse=True)))
    print(report, end="")
    return 1 if report else 0


if __name__ == "__main__":
    sys.exit(main())
